// A transpose reads along one dimension and writes along another, so a plain loop wastes most of
// each sector on one side. Here a block computes a tile of the transpose with its threads along the
// operand's rows, puts it in shared memory, and computes the rest of the kernel with its threads
// along the result's rows. The tile's rows are an odd number of words apart, so that neither way of
// walking it meets a bank twice.

#include "passes/planning/kernel_kind.h"
#include "targets/gpu/kernels/emitters.h"

namespace hlocc {
namespace {

constexpr int64_t kBankBytes = 4;
constexpr int64_t kMinTileElements = 256;
constexpr int64_t kElementsInThread = 8;
constexpr int64_t kMaxUnrolledBody = 16;  // Instructions of the kernel.
constexpr int64_t kMaxStagedBytes = 8;    // For one position, if several transposes share a walk.

// Dimensions of the result that are contiguous on one side, walked as one.
struct Axis {
  Dims dims;  // Major first.
  int64_t size = 1;
  int64_t tile = 1;

  int64_t Tiles() const { return CeilDiv(size, tile); }
};

struct Tiling {
  Axis read;
  Axis write;
};

std::optional<Tiling> PlanTiling(const Instruction& transpose) {
  const Dims& sizes = transpose.dims();
  auto without_units = [&](Dims dims) {
    dims.erase(std::remove_if(dims.begin(), dims.end(), [&](int64_t d) { return sizes[d] == 1; }),
               dims.end());
    return dims;
  };
  Dims orders[] = {without_units(InversePermutation(transpose.Get(attr::kDimensions))),
                   without_units(Iota(transpose.rank()))};
  if (orders[0].empty() || orders[0].back() == orders[1].back()) return std::nullopt;
  const int64_t side = ByteWidth(transpose.type()) < kBankBytes ? 2 * kWarpSize : kWarpSize;
  Axis axes[2];
  // Takes in the next dimension of its side, unless the other axis has it.
  auto grow = [&](int i) {
    if (orders[i].empty() || Contains(axes[1 - i].dims, orders[i].back())) return false;
    if (axes[i].size >= side && axes[0].size * axes[1].size >= side * side) return false;
    axes[i].dims.insert(axes[i].dims.begin(), orders[i].back());
    axes[i].size *= sizes[orders[i].back()];
    orders[i].pop_back();
    return true;
  };
  for (bool grew = true; grew;) {
    const int shorter = axes[0].size <= axes[1].size ? 0 : 1;
    grew = grow(shorter) || grow(1 - shorter);
  }
  if (axes[0].size * axes[1].size < kMinTileElements) return std::nullopt;
  for (int i : {0, 1}) {
    const auto across = std::bit_ceil<uint64_t>(std::min(axes[1 - i].size, side));
    axes[i].tile = std::min(axes[i].size, side * side / static_cast<int64_t>(across));
  }
  return Tiling{axes[0], axes[1]};
}

// The last transpose that is worth a tile, and those that can share its walk.
std::vector<const Instruction*> FindTransposes(const Kernel& kernel) {
  std::vector<const Instruction*> found;
  if (std::ranges::any_of(kernel.body(), [](auto* inst) { return IsLongFold(*inst); }))
    return found;
  IndexContext context;
  Index point;
  int64_t bytes = 0;
  for (auto it = kernel.body().rbegin(); it != kernel.body().rend(); ++it) {
    const Instruction* inst = *it;
    if (!inst->Is(Opcode::kTranspose) || !PlanTiling(*inst) || !MapsOneToOne(kernel, *inst))
      continue;
    if (found.empty()) {
      point = context.Variables(inst->dims());
    } else if (inst->dims() != found[0]->dims() ||
               inst->Get(attr::kDimensions) != found[0]->Get(attr::kDimensions) ||
               OutputIndex(context, kernel, inst, point) !=
                   OutputIndex(context, kernel, found[0], point) ||
               bytes + ByteWidth(inst->type()) > kMaxStagedBytes) {
      continue;
    }
    found.push_back(inst);
    bytes += ByteWidth(inst->type());
  }
  return found;
}

int64_t Pitch(int64_t elements, ElementType type) {
  const int64_t in_word = std::max<int64_t>(kBankBytes / ByteWidth(type), 1);
  return (CeilDiv(elements, in_word) | 1) * in_word;
}

}  // namespace

bool EmitTransposeKernel(GpuJob& job) {
  const std::vector<const Instruction*> transposes = FindTransposes(job.kernel);
  if (transposes.empty()) return false;
  const Instruction& first = *transposes[0];
  const auto [read, write] = PlanTiling(first).value();
  const Dims others = OtherDims(first.rank(), read.dims, write.dims);
  const Dims grid = {Product(Pick(first.dims(), others)), read.Tiles(), write.Tiles()};
  const int64_t elements = read.tile * write.tile;
  GpuFunction f(job, "", Product(grid), ThreadsFor(CeilDiv(elements, kElementsInThread)));
  IndexContext& context = f.indices();
  const Index block = context.Delinearize(f.block(), grid);
  const int64_t unroll =
      std::ssize(job.kernel.body()) <= kMaxUnrolledBody ? 2 * kElementsInThread : 1;

  auto point_at = [&](const IndexExpr& along_read, const IndexExpr& along_write) {
    Index point(first.rank());
    auto fill = [&](const Dims& dims, const IndexExpr& position) {
      const Index parts = context.Delinearize(position, Pick(first.dims(), dims));
      for (size_t i = 0; i < dims.size(); ++i) point[dims[i]] = parts[i];
    };
    fill(others, block[0]);
    fill(read.dims, along_read);
    fill(write.dims, along_write);
    return point;
  };
  std::vector<ArrayRef> tiles;
  for (const Instruction* transpose : transposes) {
    tiles.push_back(f.Shared(transpose->type(), {write.tile, Pitch(read.tile, transpose->type())}));
  }

  f.ForEachItem(elements, f.InBlock(), unroll, [&](const IndexExpr& item) {
    const Index at = context.Delinearize(item, {write.tile, read.tile});
    // Past the edge a thread repeats the last element, which leaves its loads free of branches.
    const Index point = point_at(context.Clamp(block[1] * read.tile + at[1], {0, read.size - 1}),
                                 context.Clamp(block[2] * write.tile + at[0], {0, write.size - 1}));
    for (size_t i = 0; i < tiles.size(); ++i) {
      f.emitter().Write(tiles[i], at, f.emitter().Emit({transposes[i], point}).value);
    }
  });
  f.Barrier();
  f.ForEachItem(elements, f.InBlock(), unroll, [&](const IndexExpr& item) {
    const Index at = context.Delinearize(item, {read.tile, write.tile});
    f.IfIn(block[1] * read.tile + at[0], {0, read.size - 1}, [&](const IndexExpr& along_read) {
      f.IfIn(block[2] * write.tile + at[1], {0, write.size - 1}, [&](const IndexExpr& along_write) {
        for (size_t i = 0; i < tiles.size(); ++i) {
          f.emitter().Supply(transposes[i],
                             f.loops().Here(f.emitter().Read(tiles[i], {at[1], at[0]})));
        }
        const Index point = point_at(along_read, along_write);
        f.emitter().WriteOutputs(f.outputs(), {{OutputIndex(context, job.kernel, &first, point)}});
      });
    });
  });
  f.Finish();
  return true;
}

}  // namespace hlocc
