#include "targets/cpu/planning/scratch_plan.h"

#include "lib/ir/kernel_plan.h"
#include "targets/cpu/planning/library_plan.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {

absl::StatusOr<ProgramPlan> PlanCpuProgram(const Module& module, const DumpHooks& dump,
                                           const CpuFeatures& features) {
  constexpr StackLimits kLittleStack = {cpu_tuning::kLittleStackArrayBytes,
                                        cpu_tuning::kLittleStackBytes};
  return PlanProgram(module, dump, /*has_functions=*/true,
                     features.has_little_memory ? kLittleStack : StackLimits());
}

ScratchPlan PlanScratch(const ProgramPlan& program) {
  int64_t parallel = 0;
  int64_t any = 0;
  int64_t shared = 0;
  auto visit = [&](const PlanStep& step) {
    if (step.kind != PlanStep::kKernel) return;
    const KernelPlan& plan = PlanOf(*step.instruction);
    any = std::max(any, plan.scratch_bytes);
    shared = std::max(shared, StepsOf(*step.instruction).shared_bytes);
    if (plan.tasks > 1) parallel = std::max(parallel, plan.scratch_bytes);
  };
  ForEachStep(program.steps, visit);
  for (const PlanFunction& function : program.functions) ForEachStep(function.steps, visit);
  if (parallel > 0) parallel = std::max(parallel, cpu_tuning::kMinWorkerBytes);
  any = std::max(any, parallel);
  // A serial kernel starts at the first worker's part, and may run past its end.
  return {program.arena_bytes + shared + any - parallel, parallel};
}

}  // namespace hlocc
