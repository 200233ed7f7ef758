// Hopper's tensor cores: `wgmma`, by which four warps multiply 64 rows of A by n columns of B.
//
// Each warp has 16 rows of the sums, and of A if that is in registers, laid out as for an `mma`
// (see matrix_ops.cc). B, or else A too, lies in shared memory in blocks of 8 lines, which a
// descriptor locates. The product is computed when the four warps have come to it, and its
// registers and memory count as in use until its wait (see register_watch.h and async_access.h).
#include <algorithm>
#include <charconv>
#include <cstring>

#include "targets/gpu/sim/async_access.h"
#include "targets/gpu/sim/matrix_elements.h"
#include "targets/gpu/sim/register_watch.h"

namespace hlocc::sim {
namespace {

constexpr int kWarpRows = 16, kMaxN = 256, kDepthBytes = 32, kMaxK = 32;
constexpr uint32_t kDescriptorAddresses = 1 << 18;

// The rows of the instruction.
enum { kDescriptorOfA, kDescriptorOfB, kAccumulates };

int Depth(Type type) { return 8 * kDepthBytes / type.bits; }

// A factor as [k][m] or [k][n].
template <int kWidth>
using Factor = double[kMaxK][kWidth];

// A matrix in shared memory. A line is a row or a column, whichever is contiguous.
struct Descriptor {
  Region region;
  uint64_t start;  // A generic address.
  uint32_t leading, stride;
  uint32_t line;  // In bytes: the width of the swizzle.

  // Of the chunk that has the `chunk`th 16 bytes along k of row or column `mn`.
  uint64_t AlongK(int mn, int chunk) const {
    const uint32_t step = line == kChunk ? leading : kChunk;
    return Swizzled(start + mn % 8 * line + mn / 8 * stride + chunk * step, line);
  }
  // Of the chunk that has the `chunk`th 16 bytes across k, at depth `k`.
  uint64_t AcrossK(int k, int chunk) const {
    const uint32_t along = line == kChunk ? leading : stride;
    const uint32_t across = line == kChunk ? stride : leading, at = chunk * kChunk;
    return Swizzled(start + k % 8 * line + k / 8 * along + at % line + at / line * across, line);
  }
};

// The value that all threads must give.
uint64_t UniformDescriptor(std::span<Warp* const> team, Row row) {
  const uint64_t bits = GetLane<uint64_t>(team[0]->row(row), 0);
  for (const Warp* warp : team) {
    for (int lane = 0; lane < kLanes; ++lane) {
      if (GetLane<uint64_t>(warp->row(row), lane) == bits) continue;
      Trap(Code::kLaunchFailed, warp->index() % kGroupWarps * kLanes + lane,
           "the threads of a warp group give different matrix descriptors");
    }
  }
  return bits;
}

Descriptor Unpack(const Block& block, uint64_t bits) {
  static constexpr uint32_t kLines[] = {kChunk, 128, 64, 32};
  auto field = [&](int first) -> uint32_t { return (bits >> first & 0x3FFF) * kChunk; };
  if (bits >> 49 & 7) {
    Trap(Code::kLaunchFailed, 0, "the simulator does not know a matrix descriptor's base offset");
  }
  for (const std::unique_ptr<Buffer>& buffer : block.shared) {
    if (buffer == nullptr) continue;
    const uint64_t offset = (field(0) - buffer->address()) % kDescriptorAddresses;
    if (offset >= buffer->size()) continue;
    return {RegionNear(*block.warps[0], buffer->address()), buffer->address() + offset, field(16),
            field(32), kLines[bits >> 62]};
  }
  Trap(Code::kIllegalAddress, 0, "the matrix descriptor {:#x} points to no shared variable", bits);
}

// Reads `count` rows of A or columns of B, from number `first` on.
template <int kWidth>
void ReadShared(AsyncReader reader, const Descriptor& matrix, Type type, bool transposed, int first,
                int count, Factor<kWidth>& factor) {
  const int size = type.bits / 8, per_chunk = kChunk / size;
  WithElementReader(type, [&](auto value_of) {
    auto read = [&](uint64_t address, double* to, int step) {
      uint8_t bytes[kChunk + 3] = {};
      std::memcpy(bytes, reader.Read(address), kChunk);
      for (int i = 0; i < per_chunk; ++i) {
        uint32_t word;
        std::memcpy(&word, bytes + i * size, 4);
        to[i * step] = value_of(word);
      }
    };
    for (int k = 0; k < Depth(type); k += transposed ? 1 : per_chunk) {
      for (int i = 0; i < count; i += transposed ? per_chunk : 1) {
        read(transposed ? matrix.AcrossK(k, (first + i) / per_chunk)
                        : matrix.AlongK(first + i, k / per_chunk),
             &factor[0][0] + k * kWidth + i, transposed ? 1 : kWidth);
      }
    }
  });
}

void ReadRegisters(const Warp& warp, const GroupProduct& product, Factor<kWarpRows>& a) {
  const int count = 32 / product.a.bits;
  WithElementReader(product.a, [&](auto value_of) {
    for (int tile = 0; tile < 4; ++tile) {
      const uint32_t* words = warp.row(product.a_registers[tile]);
      for (int lane = 0; lane < kLanes; ++lane) {
        for (int i = 0; i < count; ++i) {
          a[(tile / 2 * 4 + lane % 4) * count + i][tile % 2 * 8 + lane / 4] =
              value_of(words[lane] >> i * product.a.bits);
        }
      }
    }
  });
}

// One warp's rows, in tiles of 8 by 8. Sums are rounded once, as for `mma`.
[[gnu::always_inline]] inline void Accumulate(Warp& warp, const GroupProduct& product,
                                              const Factor<kWarpRows>& a, const Factor<kMaxN>& b,
                                              Mask accumulates) {
  const Type type = product.d;
  const bool halves = type == kF16, saturate = product.saturate;
  const int depth = Depth(product.a);
  for (int tile = 0; tile < product.n / 4; ++tile) {
    double sums[8][8];
    for (int m = 0; m < 8; m += 4) {
      double part[4][8] = {};
      for (int k = 0; k < depth; ++k) {
        for (int i = 0; i < 4; ++i) {
          for (int n = 0; n < 8; ++n) {
            part[i][n] = std::fma(a[k][tile % 2 * 8 + m + i], b[k][tile / 2 * 8 + n], part[i][n]);
          }
        }
      }
      std::memcpy(sums[m], part, sizeof part);
    }
    const double sign = product.negate ? -1 : 1;
    for (int column = 0; column < 2; ++column) {
      uint32_t* words = warp.row(product.sums[halves ? tile : 2 * tile + column]);
      auto update = [&](auto f) {
        for (int lane = 0; lane < kLanes; ++lane) {
          words[lane] = f(words[lane], accumulates & kLaneBits[lane] ? words[lane] : 0,
                          sign * (&sums[0][0])[2 * lane + column]);
        }
      };
      if (type == kF32) {
        update([](uint32_t, uint32_t old, double sum) {
          return RoundedSum(sum + FloatOf(old), kF32, false);
        });
      } else if (halves) {
        update([shift = 16 * column](uint32_t word, uint32_t old, double sum) {
          return (word & 0xFFFF0000 >> shift) |
                 RoundedSum(sum + F16ToFloat(old >> shift), kF16, false) << shift;
        });
      } else {
        update([&](uint32_t, int32_t old, double sum) {
          return RoundedSum(sum + old, type, saturate);
        });
      }
    }
  }
}

HLOCC_SIM_VECTORS void AccumulateWithVectors(Warp& warp, const GroupProduct& product,
                                             const Factor<kWarpRows>& a, const Factor<kMaxN>& b,
                                             Mask accumulates) {
  Accumulate(warp, product, a, b, accumulates);
}

void RunProduct(Warp& first, const Instruction& instruction, Mask) {
  Block& block = *first.block;
  const GroupProduct& product = block.program.group_products[instruction.variant];
  const std::span<Warp* const> team(&block.warps[first.index()], kGroupWarps);
  block.counters.mma_instructions += kGroupWarps;
  block.MemoryChanged();
  block.time.any_barrier = block.time.Tick();
  auto read = [&](const Descriptor& matrix, Clock view, int lane) {
    return AsyncReader(block, matrix.region, ProductsOf(first), "wgmma", std::move(view), lane);
  };

  Clock common_view = ViewOf(first);
  for (const Warp* warp : team.subspan(1)) common_view.Meet(ViewOf(*warp));
  const Descriptor of_b = Unpack(block, UniformDescriptor(team, instruction.rows[kDescriptorOfB]));
  alignas(64) Factor<kMaxN> b;
  ReadShared(read(of_b, std::move(common_view), 0), of_b, product.b, product.b_transposed, 0,
             product.n, b);

  for (int i = 0; i < kGroupWarps; ++i) {
    Warp& warp = *team[i];
    HoldRegisters(warp, product, i * kLanes);
    Factor<kWarpRows> a;
    if (product.a_registers.empty()) {
      const Descriptor of_a =
          Unpack(block, UniformDescriptor(team, instruction.rows[kDescriptorOfA]));
      ReadShared(read(of_a, ViewOf(warp), i * kLanes), of_a, product.a, product.a_transposed,
                 i * kWarpRows, kWarpRows, a);
    } else {
      ReadRegisters(warp, product, a);
    }
    const Mask accumulates = warp.Where(instruction.rows[kAccumulates]);
    if (HasVectors()) {
      AccumulateWithVectors(warp, product, a, b, accumulates);
    } else {
      Accumulate(warp, product, a, b, accumulates);
    }
    // In CUTLASS, one thread frees the memory from which all four warps loaded A.
    for (const Warp* other : team)
      warp.clock.Advance(other->index(), Clock::kReads, block.time.now);
  }
}

Type TakeElementType(Decoder& d) {
  const std::string_view name = d.TakeFirst();
  if (name == "e4m3" || name == "e5m2") return {name == "e4m3" ? Type::kE4m3 : Type::kE5m2, 8};
  const std::optional<Type> type = TypeNamed(name);
  d.Require(type && !type->paired && type->kind != Type::kBits);
  return type.value_or(kB32);
}

bool Exists(const GroupProduct& p) {
  if (p.n < 8 || p.n > kMaxN || p.n % 8 != 0) return false;
  if (p.a.is_integer()) {
    return p.a.bits == 8 && p.b.bits == 8 && p.b.is_integer() && p.d == Type{Type::kSigned, 32} &&
           (p.n <= 32 || p.n % 16 == 0);
  }
  if (p.saturate) return false;
  if (p.a == kBf16 || p.a.kind == Type::kTf32) return p.b == p.a && p.d == kF32;
  const bool factors =
      p.a == kF16 ? p.b == kF16 : p.a.kind >= Type::kE4m3 && p.b.kind >= Type::kE4m3;
  return factors && (p.d == kF16 || p.d == kF32);
}

// d, a, b, whether to add d; for floats, the signs of a and b; for 16 bits, their transpositions.
void Product(Decoder& d) {
  const bool saturate = d.Take("satfinite");
  const std::string_view shape = d.TakeFirst();
  int n = 0;
  if (shape.starts_with("m64n")) std::from_chars(shape.data() + 4, shape.data() + shape.size(), n);
  GroupProduct product = {n, TakeElementType(d), TakeElementType(d), TakeElementType(d), saturate};
  d.Require(Exists(product) && shape == Format("m64n{}k{}", n, Depth(product.a)));

  for (const Operand& element : d.Elements(0, n * product.d.bits / 64)) {
    product.sums.push_back(d.Result(element, kB32));
  }
  const bool a_in_registers = d.operand(1).kind == Operand::kVector;
  if (a_in_registers) {
    for (const Operand& element : d.Elements(1, 4))
      product.a_registers.push_back(d.Source(element, kB32));
  }
  int next = 4;
  auto choice = [&](int64_t no, int64_t yes) {
    const int64_t value = d.Immediate(next++);
    if (value != no && value != yes)
      Reject("operand {} of a wgmma must be {} or {}", next, no, yes);
    return value == yes;
  };
  for (int i = 0; i < 2 && product.a.is_float(); ++i) product.negate ^= choice(1, -1);
  if (product.a.bits == 16) {
    product.a_transposed = !a_in_registers && choice(0, 1);
    product.b_transposed = choice(0, 1);
  }
  d.Require(!d.operand(3).negated);
  Instruction& instruction = d.Emit(RunProduct, {a_in_registers ? kZero : d.Source(1, kB64),
                                                 d.Source(2, kB64), d.Source(3, kPred)});
  instruction.flow = Flow::kWarpGroup;
  instruction.variant = d.program().group_products.size();
  d.program().group_products.push_back(std::move(product));
  d.function().traits.waits = true;
}

void RunFence(Warp& warp, const Instruction&, Mask) {
  warp.product_fence = warp.block->time.Tick();
}

void RunCommit(Warp& warp, const Instruction&, Mask) {
  warp.products.Commit(warp.block->time.Tick());
}

// What one warp has waited for, the whole group has finished reading. CUTLASS counts on that.
void RunWait(Warp& warp, const Instruction& instruction, Mask) {
  warp.clock.Advance(warp.block->Agent(ProductsOf(warp)), warp.products.Wait(instruction.variant));
}

void DecodeWgmma(Decoder& d) {
  d.RequireSpecificArchitecture(90);
  d.Require(d.Take("sync") && d.Take("aligned"));
  if (d.Take("mma_async")) return Product(d);
  static constexpr Handler kHandlers[] = {RunFence, RunCommit, RunWait};
  const int kind = d.TakeOneOf({"fence", "commit_group", "wait_group"});
  d.Require(kind >= 0);
  d.EmitForWarp(kHandlers[kind], {}, d.Constant(kAllLanes)).variant =
      kind == 2 ? d.Immediate(0) : 0;
  d.function().traits.waits = true;
}

// Registers are not limited here.
void SetRegisterCount(Decoder& d) {
  d.RequireSpecificArchitecture(90);
  d.Require(d.TakeOneOf({"inc", "dec"}) >= 0 && d.Take("sync") && d.Take("aligned") &&
            d.Take("u32"));
  const int64_t count = d.Immediate(0);
  if (count < 24 || count > 256 || count % 8 != 0)
    Reject("a thread cannot have {} registers", count);
}

}  // namespace

std::span<const Opcode> WarpGroupOpcodes() {
  static constexpr Opcode kOpcodes[] = {{"wgmma", DecodeWgmma}, {"setmaxnreg", SetRegisterCount}};
  return kOpcodes;
}

}  // namespace hlocc::sim
