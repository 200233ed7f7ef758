// The GPU's tiles (tile_fusion.h). A tile is a thread block, so it should be small, as many blocks
// must share a multiprocessor, but hold whole lines of the cache. A run with few tiles would leave
// the device idle, and is fused only if it is so small that the launches are most of its time.

#include <algorithm>

#include "lib/ir/rewrite.h"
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
  BlockSizer(Tiling& tiling, const GpuDevice& device) : tiling_(tiling), device_(device) {}

  bool Choose() {
    if (!std::ranges::all_of(tiling_.members(), SuitsBlock)) return false;
    for (size_t loop = 0; loop < tiling_.loops(); ++loop) {
      RefineTiles(
          tiling_, loop, [&] { return Work() > t::kWantedTileElements; },
          [&] { return HasLongRuns() && tiling_.Redundancy() <= t::kMaxRedundancy; });
    }
    const bool fills_device = 2 * tiling_.IndependentTiles() >= device_.multiprocessors;
    const bool fits = t::kLargeArraysAtOnce * LargestTile(tiling_) <= device_.shared_bytes / 2 ||
                      BytesToKeep() <= device_.shared_bytes - kMaxExchangeBytes;
    return fits && (fills_device || Work() <= t::kMaxWorkInIdleDevice);
  }

 private:
  // Products, running totals and large transposes have their own ways to use a block.
  static bool SuitsBlock(const Tiling::Member& member) {
    const Kernel kernel(*member.inst);
    return KindOf(kernel) == KernelKind::kLoop &&
           std::ranges::none_of(kernel.body(), [](const Instruction* inst) {
             return inst->Is(Opcode::kTranspose) &&
                    inst->shape().element_count() > t::kMaxWorkInIdleDevice &&
                    inst->Get(attr::kDimensions).back() != inst->rank() - 1;
           });
  }

  // An upper bound on a tile's shared memory. A block that has a multiprocessor to itself cannot
  // load while it computes, but is still quicker than several passes over memory.
  int64_t BytesToKeep() const {
    absl::flat_hash_map<const Instruction*, int64_t> largest;
    for (const Tiling::Member& member : tiling_.members()) {
      for (int64_t i = 0; i < member.inst->operand_count(); ++i) {
        const Instruction* operand = member.inst->operand(i);
        const int64_t bytes = Product(member.OfOperand(i).TileSizes()) * ByteWidth(operand->type());
        largest[operand] = std::max(largest[operand], bytes);
      }
    }
    int64_t total = 0;
    for (const auto& [operand, bytes] : largest) total += RoundUp(bytes, kCacheLineBytes);
    return total;
  }

  // Of the busiest kernel, in one tile.
  int64_t Work() const {
    int64_t most = 0;
    for (const Tiling::Member& member : tiling_.members()) {
      most = std::max(most, PointsOf(Kernel(*member.inst)));
    }
    return most / tiling_.IndependentTiles();
  }

  bool HasLongRuns() const {
    bool are_long = true;
    const int64_t work = Work();
    for (const Tiling::Member& member : tiling_.members()) {
      ForEachArray(member, [&](ElementType type, const Cut& cut) {
        const Dims tile = cut.TileSizes();
        // The totals of rows, say, are too few to matter.
        if (!cut.IsCutByAll() || t::kShareOfSmallArray * Product(tile) < work) return;
        const std::optional<int64_t> run = cut.RunLength();
        are_long &= !run || *run * ByteWidth(type) >= t::kMinTileRunBytes;
      });
    }
    return are_long;
  }

  Tiling& tiling_;
  const GpuDevice& device_;
};

// A run ends at the first outside use of one of its arrays. A reshape is one, though it does no
// work, so each waits until just before it is needed.
bool DelayReshapes(Computation& computation) {
  const Users users(computation);
  absl::flat_hash_set<const Instruction*> waiting;
  for (const Instruction* inst : computation.instructions()) {
    if (inst->Is(Opcode::kReshape) && !users.Of(inst).empty()) waiting.insert(inst);
  }
  const std::vector<Instruction*> before = computation.TakeInstructions();
  for (Instruction* inst : before) {
    for (Instruction* operand : inst->operands()) {
      if (waiting.erase(operand) > 0) computation.Append(operand);
    }
    if (!waiting.contains(inst)) computation.Append(inst);
  }
  return computation.instructions() != before;
}

}  // namespace

absl::StatusOr<bool> FuseBlocks(Module& module, const GpuDevice& device) {
  bool moved = false;
  for (Computation* computation : SequentialComputations(module))
    moved |= DelayReshapes(*computation);
  auto choose_tiles = [&](Tiling& tiling, int64_t) { return BlockSizer(tiling, device).Choose(); };
  HLOCC_ASSIGN_OR_RETURN(const bool fused, FuseTiles(module, {.choose_tiles = choose_tiles}));
  return moved || fused;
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
