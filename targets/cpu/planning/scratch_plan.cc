#include "targets/cpu/planning/scratch_plan.h"

#include "lib/ir/kernel_plan.h"

namespace hlocc {

ScratchPlan PlanScratch(const ProgramPlan& program) {
  int64_t parallel = 0;
  int64_t any = 0;
  ForEachStep(program.steps, [&](const PlanStep& step) {
    if (step.kind != PlanStep::kKernel) return;
    const KernelPlan& plan = PlanOf(*step.instruction);
    any = std::max(any, plan.scratch_bytes);
    if (plan.tasks > 1) parallel = std::max(parallel, plan.scratch_bytes);
  });
  // A serial kernel starts at the first worker's part, and may run past its end.
  return {program.arena_bytes + any - parallel, parallel};
}

}  // namespace hlocc
