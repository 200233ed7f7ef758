#include "passes/lower/lowering.h"

#include "lib/eval/runnable.h"

namespace hlocc {

bool RunsOnOneDevice(const Module& module) {
  return std::ranges::all_of(module.Computations(), [](const Computation* computation) {
    return std::ranges::all_of(computation->instructions(), [](const Instruction* inst) {
      return inst->Is(Opcode::kConstant) || CheckRunnable(*inst).ok();
    });
  });
}

absl::StatusOr<bool> CheckModuleRuns(Module& module) {
  const bool changed = module.RemoveUnusedComputations();
  for (const Computation* computation : module.Computations()) {
    for (const Instruction* inst : computation->instructions()) {
      // An elided constant stops only code generation, which looks for them itself.
      if (!inst->Is(Opcode::kConstant)) HLOCC_RETURN_IF_ERROR(CheckRunnable(*inst));
    }
  }
  return changed;
}

}  // namespace hlocc
