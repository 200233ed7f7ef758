// The GPU's tiles (tile_fusion.h). A tile is a thread block, so it should be small, as many blocks
// must share a multiprocessor, but hold whole lines of the cache. A run with few tiles would leave
// the device idle, and is fused only if it is so small that the launches are most of its time.

#include <algorithm>

#include "passes/kernels/kernel_passes.h"
#include "passes/kernels/plan_kernels.h"
#include "passes/kernels/tile_fusion.h"
#include "targets/gpu/passes/gpu_passes.h"
#include "targets/gpu/planning/block_memory.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = gpu_tuning;

class BlockSizer {
 public:
  BlockSizer(TileRun& run, const GpuDevice& device) : run_(run), device_(device) {}

  bool Choose() {
    if (!std::ranges::all_of(run_.members, SuitsBlock)) return false;
    for (size_t loop = 0; loop < run_.loops(); ++loop) {
      while (Work() > t::kWantedTileElements) {
        const int64_t before = run_.tiles[loop];
        if (!run_.Refine(loop)) break;
        if (HasLongRuns()) continue;
        run_.tiles[loop] = before;
        break;
      }
    }
    ForEachCutArray([&](const Shape& shape, const Dims& cut) {
      run_.tile_bytes = std::max(run_.tile_bytes, run_.TileBytes(shape, cut));
    });
    const bool fills_device = 2 * Product(run_.tiles) >= device_.multiprocessors;
    return t::kLargeArraysAtOnce * run_.tile_bytes <= device_.shared_bytes / 2 &&
           (fills_device || Work() <= t::kMaxWorkInIdleDevice);
  }

 private:
  // Products, running totals and large transposes have their own ways to use a block.
  static bool SuitsBlock(const TileRun::Member& member) {
    const Kernel kernel(*member.inst);
    return KindOf(kernel) == KernelKind::kLoop &&
           std::ranges::none_of(kernel.body(), [](const Instruction* inst) {
             return inst->Is(Opcode::kTranspose) &&
                    inst->shape().element_count() > t::kMaxWorkInIdleDevice &&
                    inst->Get(attr::kDimensions).back() != inst->rank() - 1;
           });
  }

  void ForEachCutArray(absl::FunctionRef<void(const Shape&, const Dims&)> visit) const {
    for (const TileRun::Member& member : run_.members) {
      member.ForEachArray([&](const Shape& shape, const Dims& cut) {
        if (!Contains(cut, kNoDimension)) visit(shape, cut);
      });
    }
  }

  // Of the busiest kernel, in one tile.
  int64_t Work() const {
    int64_t most = 0;
    for (const TileRun::Member& member : run_.members) {
      most = std::max(most, PointsOf(Kernel(*member.inst)));
    }
    return most / Product(run_.tiles);
  }

  bool HasLongRuns() const {
    bool are_long = true;
    ForEachCutArray([&](const Shape& shape, const Dims& cut) {
      const Dims tile = run_.TileSizes(shape.dims(), cut);
      if (t::kShareOfSmallArray * Product(tile) < Work()) return;  // Such as the total of each row.
      int64_t bytes = ByteWidth(shape.type());
      int64_t dim = shape.rank() - 1;
      for (; dim >= 0 && tile[dim] == shape.dim(dim); --dim) bytes *= tile[dim];
      are_long &= dim < 0 || bytes * tile[dim] >= t::kMinTileRunBytes;
    });
    return are_long;
  }

  TileRun& run_;
  const GpuDevice& device_;
};

}  // namespace

absl::StatusOr<bool> FuseBlocks(Module& module, const GpuDevice& device) {
  auto choose_tiles = [&](const TileRun&, TileRun& run) {
    run.tile_bytes = 0;
    return BlockSizer(run, device).Choose();
  };
  return FuseTiles(module, {0, choose_tiles});
}

absl::StatusOr<bool> LegalizeBlocks(Module& module, const GpuDevice& device) {
  auto take_apart = [&](Builder& b, Instruction* inst) -> absl::StatusOr<Instruction*> {
    if (!IsTileFusion(*inst) || PlanBlockMemory(*inst, device)) return nullptr;
    HLOCC_RETURN_IF_ERROR(RefuseIfBound(*inst, "a tile of it cannot run as one thread block"));
    return b.Inline(*inst->Get(attr::kCalls), inst->operands());
  };
  // Only a valid tiling has a plan for its memory.
  HLOCC_ASSIGN_OR_RETURN(const bool legalized, LegalizeFusions(module));
  HLOCC_ASSIGN_OR_RETURN(const bool changed, RewriteSequential(module, take_apart));
  if (changed) module.RemoveUnusedComputations();
  return legalized || changed;
}

}  // namespace hlocc
