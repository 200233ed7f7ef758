#include "targets/cpu/passes/moved_constants.h"

#include <ranges>

#include "lib/eval/evaluator.h"
#include "passes/simplify/queries.h"

namespace hlocc {

Instruction* Folded(Builder& b, Instruction* inst) {
  if (inst->operands().empty()) return inst;
  std::vector<Literal> operands;
  for (const Instruction* operand : inst->operands()) {
    if (!IsKnownConstant(operand)) return inst;
    operands.push_back(operand->literal());
  }
  absl::StatusOr<Literal> value = EvaluateInstruction(*inst, operands);
  return value.ok() ? b.Constant(*std::move(value)) : inst;
}

Instruction* Moved(Builder& b, Instruction* x, std::span<const Instruction* const> moves) {
  for (const Instruction* move : std::views::reverse(moves)) {
    Operands operands = move->operands();
    operands[0] = x;
    x = b.Clone(*move, operands);
    x->set_shape(move->shape().WithType(operands[0]->type()));
    x = Folded(b, x);
  }
  return x;
}

}  // namespace hlocc
