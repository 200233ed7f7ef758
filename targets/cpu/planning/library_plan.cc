#include "targets/cpu/planning/library_plan.h"

#include "passes/planning/kernel_kind.h"
#include "targets/cpu/routines/layout.h"

namespace hlocc {

LibraryPlan PlanLibraryCall(KernelKind kind, const Instruction& inst) {
  if (inst.shape().byte_size() == 0) return {};
#define HLOCC_KERNEL(Name, spelling)
#define HLOCC_LIBRARY_KERNEL(Name, spelling, condition) \
  if (kind == KernelKind::k##Name) return Plan##Name##Call(inst);
#include "lib/ir/kernel_kinds.def"
  HLOCC_FAIL("{} is not a routine", kind);
}

LibraryPlan StepsOf(const Instruction& kernel) {
  const KernelKind kind = *PlanOf(kernel).kind;
  return IsRoutine(kind) ? PlanLibraryCall(kind, kernel) : LibraryPlan{};
}

absl::Status PlanLanes(const KernelPlan& given, int64_t extent, LaneChoice lanes,
                       KernelPlan& plan) {
  const int64_t count = given.loops ? PowerOfTwoBelow(given.loops->Lanes()) : lanes.best;
  plan.loops = {{extent}, {{.dims = {0}, .extent = extent, .step = count, .vector = count > 1}}};
  if (!given.loops || (given.loops == plan.loops && count >= lanes.fewest && count <= lanes.most))
    return absl::OkStatus();
  return Error("its loops must be [{}]{{0 lanes=N}}, for a power of two from {} to {}", extent,
               lanes.fewest, lanes.most);
}

int64_t PlannedVectorBytes(const KernelPlan& plan, int64_t lane_bytes) {
  using routines::kNarrowestVectorBytes, routines::kWidestVectorBytes;
  if (!plan.loops) return 2 * kNarrowestVectorBytes;
  return std::clamp(plan.loops->Lanes() * lane_bytes, kNarrowestVectorBytes, kWidestVectorBytes);
}

void TakeNeeds(const LibraryPlan& routine, const KernelPlan& given, KernelPlan& plan) {
  plan.scratch_bytes = routine.scratch_bytes;
  if (!given.location.known()) plan.tasks = std::min(plan.tasks, routine.problems);
}

}  // namespace hlocc
