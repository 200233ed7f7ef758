// Tensor cores: `mma.sync`, and `ldmatrix` and `stmatrix`, which move its operands.
//
// Their matrices are spread over the warp in tiles of 8 rows by 4 words. One register holds one
// tile: lane 4 * r + w has word w of row r. The registers of A (m by k) go down the rows first and
// then along k; those of B hold its transpose, along k. In the accumulators, a lane has columns 2w
// and 2w + 1 of row r, and then of row r + 8.
#include <algorithm>
#include <cstring>

#include "targets/gpu/sim/access.h"
#include "targets/gpu/sim/floats.h"
#include "targets/gpu/sim/matrix_elements.h"

namespace hlocc::sim {
namespace {

constexpr int kMaxM = 16, kN = 8, kMaxK = 32;

void RequireWholeWarp(Mask mask) {
  if (mask == kAllLanes) return;
  Trap(Code::kLaunchFailed, std::countr_zero(mask), "divergent warp: lanes {:#010x} are absent",
       ~mask);
}

// A matrix's element type, and the rows of its registers.
struct Fragment {
  Type type;
  const Row* rows;
};

// Element `index` of a register, for all lanes. A double holds every type exactly.
void ReadElements(const uint32_t* row, Type type, int index, double (&values)[kLanes]) {
  auto each = [&](auto f) {
    for (int lane = 0; lane < kLanes; ++lane)
      values[lane] = f(row[lane] >> (index * type.bits % 32));
  };
  if (type != kF64) return WithElementReader(type, each);
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = GetLane<double>(row, lane);
}

int PerRegister(Type type) { return std::max(1, 32 / type.bits); }

// Where each matrix's registers start among the rows.
constexpr int kD = 0, kA = 4, kB = 8, kC = 10;

// Reads A or B as matrix[k][row].
void ReadFactor(const Warp& warp, Fragment fragment, int rows, int k,
                double (&matrix)[kMaxK][kMaxM]) {
  const int count = PerRegister(fragment.type), tiles_down = rows / 8;
  for (int tile = 0; tile < tiles_down * k / (4 * count); ++tile) {
    for (int index = 0; index < count; ++index) {
      double values[kLanes];
      ReadElements(warp.row(fragment.rows[tile]), fragment.type, index, values);
      for (int lane = 0; lane < kLanes; ++lane) {
        const int column = (tile / tiles_down * 4 + lane % 4) * count + index;
        matrix[column][tile % tiles_down * 8 + lane / 4] = values[lane];
      }
    }
  }
}

// Sums are rounded once. A card may round more often, and toward zero.
[[gnu::always_inline]] inline void Multiply(Warp& warp, const Instruction& instruction, Mask mask) {
  RequireWholeWarp(mask);
  ++warp.block->counters.mma_instructions;
  const MatrixProduct& product = warp.block->program.products[instruction.variant];
  const Row* rows = instruction.rows.data();
  double a[kMaxK][kMaxM], b[kMaxK][kMaxM], sums[kMaxM][kN];
  ReadFactor(warp, {product.a, rows + kA}, product.m, product.k, a);
  ReadFactor(warp, {product.b, rows + kB}, kN, product.k, b);
  auto sum = [&](int i, int lane) -> double& {
    return sums[i / 2 * 8 + lane / 4][lane % 4 * 2 + i % 2];
  };
  for (int i = 0; i < product.m / 4; ++i) {
    double values[kLanes];
    const int count = PerRegister(product.c);
    ReadElements(warp.row(rows[kC + i / count]), product.c, i % count, values);
    for (int lane = 0; lane < kLanes; ++lane) sum(i, lane) = values[lane];
  }
  for (int k = 0; k < product.k; ++k) {
    for (int m = 0; m < product.m; ++m) {
      for (int n = 0; n < kN; ++n) sums[m][n] = std::fma(a[k][m], b[k][n], sums[m][n]);
    }
  }
  for (int i = 0; i < product.m / 4; ++i) {
    uint32_t* result = warp.row(rows[kD + i / PerRegister(product.d)]);
    for (int lane = 0; lane < kLanes; ++lane) {
      if (product.d == kF64) {
        SetLane(result, lane, sum(i, lane));
      } else if (product.d == kF16 && i % 2 == 1) {
        result[lane] |= RoundedSum(sum(i, lane), kF16, false) << 16;
      } else {
        result[lane] = RoundedSum(sum(i, lane), product.d, product.saturate);
      }
    }
  }
}

HLOCC_SIM_VECTORS void RunWithVectors(Warp& warp, const Instruction& instruction, Mask mask) {
  Multiply(warp, instruction, mask);
}
void RunPlainly(Warp& warp, const Instruction& instruction, Mask mask) {
  Multiply(warp, instruction, mask);
}

// The first architecture that has this product, or 0 if none is known here.
int FirstArchitecture(const MatrixProduct& p) {
  constexpr Type kS32 = {Type::kSigned, 32};
  const int shape = 100 * p.m + p.k;
  if (p.c != p.d) return 0;
  if (p.a.bits == 8 && p.b.bits == 8 && p.a.is_integer() && p.b.is_integer() && p.d == kS32) {
    return shape == 816 ? 75 : shape == 1616 || shape == 1632 ? 80 : 0;
  }
  if (p.a != p.b) return 0;
  if (p.a == kF64 && p.d == kF64)
    return shape == 804 ? 80 : shape == 1604 || shape == 1608 ? 90 : 0;
  if (p.a == kF16 && (p.d == kF16 || p.d == kF32))
    return shape == 1608 ? 75 : shape == 1616 ? 80 : 0;
  if (p.a == kBf16 && p.d == kF32) return shape == 1608 || shape == 1616 ? 80 : 0;
  return p.a.kind == Type::kTf32 && p.d == kF32 && (shape == 1604 || shape == 1608) ? 80 : 0;
}

void MultiplyMatrices(Decoder& d) {
  static constexpr std::pair<int, int> kShapes[] = {{8, 4},  {8, 16},  {16, 4},
                                                    {16, 8}, {16, 16}, {16, 32}};
  const int shape =
      d.TakeOneOf({"m8n8k4", "m8n8k16", "m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"});
  d.Require(shape >= 0 && d.statement().opcode.find(".row.col") != std::string_view::npos);
  d.Require(d.Take("sync") && d.Take("aligned") && d.Take("row") && d.Take("col"));
  const auto [m, k] = kShapes[shape];
  MatrixProduct product = {m, k, d.TakeType(), d.TakeType(), d.TakeType(), d.TakeType()};
  product.saturate = product.d.is_integer() && d.Take("satfinite");
  if (product.d == kF64) d.Take("rn");
  d.Require(FirstArchitecture(product) != 0);
  d.RequireArchitecture(FirstArchitecture(product));

  Instruction& mma =
      d.EmitForWarp(HasVectors() ? RunWithVectors : RunPlainly, {}, d.Constant(kAllLanes));
  mma.variant = d.program().products.size();
  d.program().products.push_back(product);
  auto registers = [&](int operand, int first, Type type, int elements) {
    const Type word = type == kF64 || type == kF32 ? type : kB32;
    for (const Operand& element : d.Elements(operand, elements / kLanes / PerRegister(type))) {
      mma.rows[first++] = operand == 0 ? d.Result(element, word) : d.Source(element, word);
    }
  };
  registers(0, kD, product.d, m * kN);
  registers(1, kA, product.a, m * k);
  registers(2, kB, product.b, k * kN);
  registers(3, kC, product.c, m * kN);
}

using Tile = uint16_t[8][8];

void Transpose(Tile& halves) {
  for (int row = 0; row < 8; ++row) {
    for (int column = 0; column < row; ++column)
      std::swap(halves[row][column], halves[column][row]);
  }
}

// Lane 8 * i + r gives the address of row r of tile i. `variant` is the number of tiles, and
// `target` says whether to transpose them as 8 by 8 halves.
template <typename Visit>
void ForEachTileRow(Warp& warp, const Instruction& instruction, Mask mask, RegionAccess::Kind kind,
                    Visit visit) {
  RequireWholeWarp(mask);
  const Mask giving = kAllLanes >> (kLanes - 8 * instruction.variant);
  ForEachRegion(warp, instruction.access, instruction.rows[0], giving, kind,
                [&](RegionAccess& part) {
                  if (part.region().space != Space::kShared) {
                    Trap(Code::kIllegalAddress, std::countr_zero(part.lanes()),
                         "the matrix is not in shared memory");
                  }
                  visit(part);
                });
}

void RunLoadMatrix(Warp& warp, const Instruction& instruction, Mask mask) {
  Tile tiles[4];
  ForEachTileRow(warp, instruction, mask, RegionAccess::kLoad, [&](RegionAccess& part) {
    part.Read();
    for (int lane : LanesOf{part.lanes()})
      std::memcpy(tiles[lane / 8][lane % 8], part.data(lane), 16);
  });
  for (int tile = 0; tile < instruction.variant; ++tile) {
    if (instruction.target) Transpose(tiles[tile]);
    std::memcpy(warp.row(instruction.rows[1 + tile]), tiles[tile], sizeof(Tile));
  }
}

void RunStoreMatrix(Warp& warp, const Instruction& instruction, Mask mask) {
  RegionAccess::Values values;
  for (int tile = 0; tile < instruction.variant; ++tile) {
    Tile halves;
    std::memcpy(halves, warp.row(instruction.rows[1 + tile]), sizeof halves);
    if (instruction.target) Transpose(halves);
    for (int row = 0; row < 8; ++row) std::memcpy(values[8 * tile + row], halves[row], 16);
  }
  ForEachTileRow(warp, instruction, mask, RegionAccess::kStore,
                 [&](RegionAccess& part) { part.Write(values); });
}

void MoveMatrix(Decoder& d) {
  const bool loads = d.name() == "ldmatrix";
  const int log_count = d.TakeOneOf({"x1", "x2", "x4"});
  d.Require(d.Take("sync") && d.Take("aligned") && d.Take("m8n8") && d.Take("b16") &&
            log_count >= 0);
  d.RequireArchitecture(loads ? 75 : 90);
  Instruction& move =
      d.EmitForWarp(loads ? RunLoadMatrix : RunStoreMatrix, {}, d.Constant(kAllLanes));
  move.variant = 1 << log_count;
  move.target = d.Take("trans");
  move.access.size = 16;
  Row* row = move.rows.data();
  *row++ = DecodeAddress(d, loads ? 1 : 0, move.access);
  d.Require(move.access.space == Space::kShared || move.access.space == Space::kGeneric);
  for (const Operand& element : d.Elements(loads ? 0 : 1, move.variant)) {
    *row++ = loads ? d.Result(element, kB32) : d.Source(element, kB32);
  }
}

}  // namespace

std::span<const Opcode> MatrixOpcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"mma", MultiplyMatrices}, {"ldmatrix", MoveMatrix}, {"stmatrix", MoveMatrix}};
  return kOpcodes;
}

}  // namespace hlocc::sim
