// Tries every shape of tile and every split that fits the registers and shared memory, and keeps
// the one that a rough model of a multiprocessor finds fastest.
#include "targets/gpu/planning/product_plan.h"

#include <algorithm>
#include <cmath>

#include "targets/gpu/planning/group_plan.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

using enum ElementType;

namespace t = gpu_tuning;

// The warps along a side, and the multiples of the least tile and slab, that the emitter can take.
constexpr int64_t kScales[] = {1, 2, 4};
constexpr int64_t kSteps[] = {1, 2, 4, 8};

class Planner {
 public:
  Planner(const Kernel& kernel, const ProductMatrices& matrices, const GpuDevice& device, FpMode fp,
          bool may_use_mma)
      : matrices_(matrices), device_(device), sum_bytes_(ByteWidth(matrices.sum_type())) {
    const std::optional<Sides<ElementType>> mma_types =
        may_use_mma ? MmaTypes(matrices, device, fp) : std::nullopt;
    base_.uses_mma = mma_types.has_value();
    const ElementType sum = matrices.sum_type();
    base_.operands = OperandsOf(kernel, matrices, mma_types.value_or(Sides<ElementType>{sum, sum}));
  }

  double best_cycles() const { return best_cycles_; }

  WarpPlan Choose() {
    const Sides<int64_t> least = LeastTile();
    GpuProductPlan plan = base_;
    for (int64_t rows : kScales) {
      for (int64_t columns : kScales) {
        plan.warp_tile = {least[0] * rows, least[1] * columns};
        TryBlocks(plan);
      }
    }
    HLOCC_CHECK(best_.slabs > 0);
    return {best_.uses_mma,
            {best_.warps[0], best_.warps[1]},
            {best_.warp_tile[0], best_.warp_tile[1]},
            best_.slab_depth,
            best_.splits};
  }

  absl::StatusOr<GpuProductPlan> Follow(const WarpPlan& given) const {
    if (given.mma && !base_.uses_mma) return Error("tensor cores cannot take its types here");
    if (given.warps.size() != 2 || given.tile.size() != 2 || Product(given.warps) > t::kMaxWarps)
      return Error("'warps' and 'tile' have two sizes each, and there are at most {} warps",
                   t::kMaxWarps);
    const Sides<int64_t> least = LeastTile();
    const int64_t step = kMmaStepBytes / base_.element_bytes();
    if (!Contains(kScales, given.tile[0] / least[0]) ||
        !Contains(kScales, given.tile[1] / least[1]) || !Contains(kSteps, given.slab / step)) {
      return Error("'tile' must be 1, 2 or 4 times {} by {}, and 'slab' 1 to 8 times {}", least[0],
                   least[1], step);
    }
    GpuProductPlan plan = base_;
    plan.warps = {given.warps[0], given.warps[1]};
    plan.warp_tile = {given.tile[0], given.tile[1]};
    plan.slab_depth = given.slab;
    plan.band = given.band;
    plan.epilogue_runs = given.epilogue_runs;
    plan.Split(matrices_, std::min(given.splits, t::kMaxSplits));
    if (plan.splits != given.splits)
      return Error("only {} of its 'splits' can have work", plan.splits);
    if (!PlanStaging(plan) || !Fits(plan))
      return Error("such tiles do not fit the threads, registers or shared memory of a block");
    return plan;
  }

 private:
  // Of a warp: two parts of an mma each way, or two sums for a thread.
  Sides<int64_t> LeastTile() const {
    if (base_.uses_mma) return {kWarpSize / 2, kWarpSize / 2};
    return {2 * kFmaLanes[0], 2 * kFmaLanes[1]};
  }

  void TryBlocks(GpuProductPlan plan) {
    for (int64_t rows : kScales) {
      for (int64_t columns : kScales) {
        if (rows * columns > t::kMaxWarps) continue;
        plan.warps = {rows, columns};
        for (int64_t steps : kSteps) {
          plan.slab_depth = steps * kMmaStepBytes / plan.element_bytes();
          // Only operands that are narrower in memory need the deepest slabs to fill cache lines.
          const bool widens =
              plan.uses_mma && plan.element_bytes() == 2 &&
              !std::ranges::all_of(plan.operands, &GpuProductPlan::Operand::is_plain);
          if (widens || Contains(kScales, steps)) TrySplits(plan);
        }
      }
    }
  }

  void TrySplits(GpuProductPlan plan) {
    const int64_t slabs = CeilDiv(matrices_.depth(), plan.slab_depth);
    const int64_t most =
        std::min({t::kMaxSplits, slabs,
                  t::kMaxSplitBlocks * device_.multiprocessors / plan.Tiles(matrices_)});
    for (int64_t splits = 1; splits == 1 || splits <= most;
         splits += 1 + splits / t::kSplitGrowth) {
      plan.Split(matrices_, splits);
      if (!PlanStaging(plan) || !Fits(plan)) continue;
      const double cycles = Cycles(plan);
      if (cycles < best_cycles_) best_ = plan;
      best_cycles_ = std::min(best_cycles_, cycles);
    }
  }

  // Returns false if a slab has fewer elements than the block has threads.
  bool PlanStaging(GpuProductPlan& plan) const {
    // Half of the shared memory is left for a second block, unless the sums take that anyway.
    const int64_t room =
        std::max(device_.multiprocessor_shared_bytes / 2, plan.tile(0) * plan.tile(1) * sum_bytes_);
    const int64_t slab_bytes =
        (plan.tile(0) + plan.tile(1)) * plan.slab_depth * plan.element_bytes();
    const int64_t async_stages = t::kAsyncStages - (t::kAsyncStages * slab_bytes <= room ? 0 : 1);
    plan.movers = plan.threads();
    for (int side : {0, 1}) {
      GpuProductPlan::Operand& operand = plan.operands[side];
      if (!plan.ChooseRuns(side, device_)) return false;
      operand.stages = std::min<int64_t>(
          operand.is_async ? async_stages : t::kStagesThroughRegisters, plan.slabs);
    }
    return true;
  }

  bool Fits(const GpuProductPlan& plan) const {
    return std::max(plan.Runs(0), plan.Runs(1)) <= t::kMaxRuns &&
           Registers(plan) <= t::kMaxRegisters &&
           (plan.uses_mma || Sums(plan) * plan.slab_depth <= t::kMaxUnrolledFmas) &&
           SharedBytes(plan) <= device_.shared_bytes;
  }

  // The tile of sums takes the place of the rings when they are done with.
  int64_t SharedBytes(const GpuProductPlan& plan) const {
    return std::max(plan.RingBytes(0) + plan.RingBytes(1),
                    plan.tile(0) * plan.tile(1) * sum_bytes_);
  }

  // Of one thread.
  static int64_t Sums(const GpuProductPlan& plan) {
    return plan.warp_tile[0] * plan.warp_tile[1] / kWarpSize;
  }

  int64_t Registers(const GpuProductPlan& plan) const {
    const int64_t words = sum_bytes_ / kRegisterBytes;
    int64_t count = t::kOverheadRegisters + Sums(plan) * words;
    for (int side : {0, 1}) {
      const GpuProductPlan::Operand& operand = plan.operands[side];
      // The fragments of two steps, then each run's address, and its elements on their way.
      count += plan.uses_mma
                   ? plan.warp_tile[side] / 2
                   : plan.warp_tile[side] / kFmaLanes[side] *
                         (words + (operand.along_depth ? kGpuVectorBytes / kRegisterBytes : words));
      const int64_t held = plan.HeldRegisters(side, matrices_.sum_type());
      count += plan.Runs(side) * (held + t::kAddressRegisters + (matrices_.has_padding() ? 1 : 0));
    }
    return count;
  }

  // Multiply-adds that a multiprocessor does in a cycle.
  double Rate() const {
    if (base_.element_bytes() == ByteWidth(kF64))
      return base_.uses_mma ? t::kF64MmaRate : t::kF64FmaRate;
    if (base_.uses_mma) return t::kMmaBytesRate / static_cast<double>(base_.element_bytes());
    return device_.sm >= 86 && IsFloat(matrices_.sum_type()) ? 2 * t::kFmaRate : t::kFmaRate;
  }

  // The time of one slab of a block: on a multiprocessor that has others to turn to, and alone.
  std::pair<double, double> SlabCycles(const GpuProductPlan& plan) const {
    const auto warps = static_cast<double>(plan.warps[0] * plan.warps[1]);
    const auto line_bytes = static_cast<double>(plan.slab_depth * plan.element_bytes());
    double instructions = t::kLoopInstructions;  // Of a warp, other than to multiply.
    double transits = 0;
    double cache = 0;
    double shared = 0;
    for (int side : {0, 1}) {
      const GpuProductPlan::Operand& operand = plan.operands[side];
      const double bytes = static_cast<double>(plan.tile(side)) * line_bytes;
      const int64_t address =
          matrices_.has_padding() ? t::kPaddedAddressInstructions : t::kAddressInstructions;
      const int64_t transit =
          operand.is_async ? 0
                           : t::kTransitInstructions +
                                 (operand.is_plain ? 0 : t::kConvertInstructions * operand.lanes);
      instructions += static_cast<double>(plan.Runs(side) * (address + transit));
      transits += static_cast<double>(plan.Runs(side) * transit);
      const double requests = operand.along_depth ? kCacheLineBytes / line_bytes : 1;
      cache += bytes / t::kCacheBytesPerCycle * std::lerp(1, requests, t::kRequestShare);
      // Threads that read the same element share only half of the cost.
      const double copies =
          plan.uses_mma ? 1 : kWarpSize / 2.0 / static_cast<double>(kFmaLanes[side]);
      shared += (bytes + warps * static_cast<double>(plan.warp_tile[side]) * line_bytes * copies) /
                t::kSharedBytesPerCycle;
    }
    const double arithmetic =
        static_cast<double>(plan.tile(0) * plan.tile(1) * plan.slab_depth) / Rate() +
        warps * instructions / t::kSchedulers;
    const double busy = std::lerp(std::max({arithmetic, shared, cache}),
                                  arithmetic + shared + cache, t::kSerialShare) +
                        (transits > 0 ? t::kTransitSlabCycles : 0);
    // The slabs during which a load is on its way.
    const double ahead =
        std::max(static_cast<double>(std::min(plan.operands[0].stages, plan.operands[1].stages)) -
                     1 - t::kSlabShareAwaited,
                 t::kMinSlabsAhead);
    const double stalls = 1 + 1 / std::max(warps, t::kSchedulers);
    // What goes through registers is converted and stored only after it has come.
    const double loads = t::kLoadCycles / ahead + transits * t::kCyclesOfLoneInstruction;
    return {busy,
            t::kBarrierCycles +
                std::max({busy * stalls, arithmetic * stalls * t::kSchedulers / warps, loads})};
  }

  double Cycles(const GpuProductPlan& plan) const {
    const int64_t each = CeilDiv(plan.Tiles(matrices_) * plan.splits, device_.multiprocessors);
    const int64_t resident =
        std::min({t::kMaxResidentBlocks, t::kRegisterFile / (Registers(plan) * plan.threads()),
                  device_.multiprocessor_shared_bytes / SharedBytes(plan)});
    const auto [busy, alone] = SlabCycles(plan);
    const auto slabs = static_cast<double>(plan.slabs);
    const double store =
        static_cast<double>(plan.tile(0) * plan.tile(1) * sum_bytes_) / t::kCacheBytesPerCycle;
    const double throughput = static_cast<double>(each) * (slabs * busy + store);
    const double latency =
        static_cast<double>(CeilDiv(each, resident)) * (slabs * alone + store + 2 * t::kLoadCycles);
    const double first = plan.WithMemoryTime(
        matrices_, std::lerp(std::max(throughput, latency), throughput + latency, t::kSerialShare));
    if (plan.splits == 1) return first;
    return first + t::kLaunchCycles + static_cast<double>(each) * store +
           static_cast<double>(plan.splits) * t::kLoadCycles / t::kPartialSumsInFlight;
  }

  const ProductMatrices& matrices_;
  const GpuDevice& device_;
  const int64_t sum_bytes_;
  GpuProductPlan base_{};
  GpuProductPlan best_{};
  double best_cycles_ = HUGE_VAL;
};

int64_t ChooseEpilogueRuns(const Kernel& kernel, const Instruction& product, int64_t most) {
  return PowerOfTwoBelow(std::min(t::kMaxSizeTogether / EpilogueOf(kernel, product).size, most));
}

}  // namespace

absl::StatusOr<GpuProductPlan> LayOutProduct(const Kernel& kernel, const ProductMatrices& matrices,
                                             const GpuDevice& device, FpMode fp,
                                             const WarpPlan& plan) {
  return Planner(kernel, matrices, device, fp, plan.mma).Follow(plan);
}

absl::Status PlanProductKernel(const GpuRequest& request, KernelPlan& plan) {
  const Kernel& kernel = request.kernel;
  const GpuDevice& device = request.device;
  const ProductMatrices matrices(kernel);
  auto finish = [&](auto& chosen, int64_t tile_rows, int64_t most_runs) {
    chosen.band = std::min(CeilDiv(matrices.extent(0), tile_rows), t::kMaxBand);
    chosen.epilogue_runs =
        chosen.splits > 1 ? most_runs : ChooseEpilogueRuns(kernel, matrices.product(), most_runs);
  };
  if (request.given.warp_tiles) {
    plan.warp_tiles = request.given.warp_tiles;
  } else if (request.given.warp_groups) {
    plan.warp_groups = request.given.warp_groups;
  } else {
    Planner planner(kernel, matrices, device, request.fp, /*may_use_mma=*/true);
    const WarpPlan by_warps = planner.Choose();
    plan.warp_groups = ChooseGroupPlan(kernel, matrices, device, request.fp, planner.best_cycles());
    if (plan.warp_groups) {
      GroupPlan& chosen = *plan.warp_groups;
      // Groups that fetch by bulk copies leave the others more registers.
      finish(chosen, chosen.groups[0] * chosen.tile[0],
             t::kMaxRunsTogether * (chosen.bulk.size() == 2 ? 2 : 1));
    } else {
      finish(plan.warp_tiles.emplace(by_warps), by_warps.warps[0] * by_warps.tile[0],
             t::kMaxRunsTogether);
    }
  }
  if (plan.warp_groups) {
    HLOCC_ASSIGN_OR_RETURN(const GroupProductPlan groups,
                           LayOutProduct(kernel, matrices, device, request.fp, *plan.warp_groups));
    plan.scratch_bytes = groups.scratch_bytes;
    return absl::OkStatus();
  }
  HLOCC_RETURN_IF_ERROR(
      LayOutProduct(kernel, matrices, device, request.fp, *plan.warp_tiles).status());
  if (const auto sums = PartialSums(matrices, plan.warp_tiles->splits))
    plan.scratch_bytes = sums->shape.byte_size();
  return absl::OkStatus();
}

}  // namespace hlocc
