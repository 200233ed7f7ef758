// An opt-barrier keeps the optimizer from merging or folding across it, and has no other meaning.
// Once the optimizer is done, it is only in the way of fusion.

#include "lib/ir/rewrite.h"
#include "passes/simplify/optimization.h"

namespace hlocc {

absl::StatusOr<bool> RemoveBarriers(Module& module) {
  if (!CanOptimize(module)) return false;
  return Rewrite(module, [](Builder&, Instruction* inst) {
    return inst->Is(Opcode::kOptBarrier) ? inst->operand(0) : nullptr;
  });
}

}  // namespace hlocc
