#include "passes/kernels/widen_factorizations.h"

#include "lib/ir/rewrite.h"

namespace hlocc {

absl::StatusOr<bool> WidenFactorizations(Module& module) {
  return Rewrite(module, [](Builder& b, Instruction* inst) -> absl::StatusOr<Instruction*> {
    if (!inst->Is(Opcode::kCholesky) && !inst->Is(Opcode::kTriangularSolve)) return nullptr;
    if (!IsNarrowFloat(inst->type())) return nullptr;
    Operands wide;
    for (Instruction* x : inst->operands()) wide.push_back(b.Convert(x, ElementType::kF32));
    return b.Convert(b.Op(inst->opcode(), wide, inst->attributes()), inst->type());
  });
}

}  // namespace hlocc
