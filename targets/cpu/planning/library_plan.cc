#include "targets/cpu/planning/library_plan.h"

#include "passes/planning/kernel_kind.h"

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

}  // namespace hlocc
