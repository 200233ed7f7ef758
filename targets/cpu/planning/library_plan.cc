#include "targets/cpu/planning/library_plan.h"

#include "lib/ir/custom_call.h"
#include "targets/cpu/planning/fft_plan.h"
#include "targets/cpu/planning/matrix_plan.h"
#include "targets/cpu/planning/sort_plan.h"

namespace hlocc {

std::optional<LibraryPlan> PlanLibraryCall(const Instruction& inst) {
  LibraryPlan plan;
  if (inst.Is(Opcode::kSort) || inst.Is(Opcode::kTopk)) {
    plan = PlanSort(inst);
  } else if (inst.Is(Opcode::kFft)) {
    plan = PlanFft(inst);
  } else if (inst.Is(Opcode::kCholesky) || inst.Is(Opcode::kTriangularSolve) ||
             IsCustomCall(inst, CustomCallKind::kLapack)) {
    plan = PlanMatrixCall(inst);
  } else {
    return std::nullopt;
  }
  return inst.shape().byte_size() == 0 ? LibraryPlan{} : plan;
}

}  // namespace hlocc
