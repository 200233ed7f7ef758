// Only the first and last kernels of a tile touch memory, so it would stand idle during the others.
// The busiest of those therefore walks one of its inputs, and as it goes fetches the same elements
// of what this tile will write and of what the next will read.
#include "targets/cpu/planning/tile_plan.h"

#include "lib/analysis/cost.h"
#include "targets/cpu/planning/cpu_request.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

// Whether each tile of an operand is one run of memory.
bool IsReadInRuns(const Tiling::Member& member, int64_t operand) {
  const Cut cut = member.OfOperand(operand);
  Index last;
  for (int64_t size : cut.TileSizes()) last.push_back(size - 1);
  return cut.IsCutByAll() && Linearize(last, cut.sizes) == Product(cut.TileSizes()) - 1;
}

// A product needs no help.
Dims ChoosePrefetch(std::span<const Tiling::Member> members, const CpuFeatures& features) {
  int64_t busiest = -1;
  double most = 0;
  for (int64_t i = 0; i < std::ssize(members); ++i) {
    if (FindProduct(Kernel(*members[i].inst)) != nullptr) return {};
    const Cost cost = CostOf(*members[i].inst);
    const double work = cost.flops + cpu_tuning::kFlopsOfTranscendental * cost.transcendentals;
    if (work > most) busiest = i;
    most = std::max(most, work);
  }
  for (int64_t i = 0; busiest >= 0 && i < members[busiest].inst->operand_count(); ++i) {
    if (members[busiest].inst->operand(i)->shape().byte_size() >= 2 * features.l2_bytes &&
        IsReadInRuns(members[busiest], i)) {
      return {busiest, i};
    }
  }
  return {};
}

}  // namespace

TileMemory WorkerTileMemory(const Instruction& fusion, const Tiling& tiling) {
  return PackTileArrays(TileArrays(fusion, tiling),
                        [](const TileArray& array) { return !array.is_input && !array.is_output; });
}

absl::Status PlanTilesKernel(const CpuRequest& request, KernelPlan& plan) {
  const Instruction& fusion = request.kernel.instruction();
  const Tiling tiling = Tiling::Of(fusion).value();
  const std::vector<Tiling::Member>& members = tiling.members();
  const Dims& asked = request.given.prefetch;
  if (!asked.empty() && (asked.size() != 2 || asked[0] >= std::ssize(members) ||
                         asked[1] >= members[asked[0]].inst->operand_count() ||
                         !IsReadInRuns(members[asked[0]], asked[1]))) {
    return Error(
        "'prefetch' must number one of its kernels, and an operand of that whose tiles "
        "are runs of memory");
  }
  plan.prefetch =
      request.given.kind || !asked.empty() ? asked : ChoosePrefetch(members, request.features);
  plan.scratch_bytes = RoundUp(WorkerTileMemory(fusion, tiling).bytes, kArenaAlignment);
  return absl::OkStatus();
}

}  // namespace hlocc
