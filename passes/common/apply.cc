#include "passes/common/apply.h"

namespace hlocc {

bool IsPlain(const Computation* computation) {
  return std::ranges::all_of(computation->instructions(), [&](const Instruction* inst) {
    if (inst->Is(Opcode::kTuple)) return inst == computation->root();
    return inst->shape().is_scalar() &&
           (inst->Is(Opcode::kParameter) || inst->Is(Opcode::kConstant) || inst->IsElementwise());
  });
}

bool CanApplyToArrays(const Computation& computation, const Operands& arguments) {
  constexpr auto kType = &Instruction::type;
  return IsPlain(&computation) &&
         std::ranges::equal(computation.Parameters(), arguments, {}, kType, kType);
}

Instruction* ApplyToArrays(Builder& b, const Computation& computation, const Operands& arguments) {
  const Dims& sizes = arguments[0]->dims();
  std::vector<Instruction*> arrays;
  for (const Instruction* inst : computation.instructions()) {
    Operands operands;
    for (const Instruction* operand : inst->operands()) {
      operands.push_back(arrays[operand->position()]);
    }
    if (inst->Is(Opcode::kParameter)) {
      arrays.push_back(arguments[inst->Get(attr::kParameterNumber)]);
    } else if (inst->Is(Opcode::kConstant)) {
      arrays.push_back(b.Broadcast(b.Constant(inst->literal()), sizes));
    } else if (inst->Is(Opcode::kTuple)) {
      arrays.push_back(b.Tuple(std::move(operands)));
    } else {
      arrays.push_back(b.Clone(*inst, std::move(operands)));
      arrays.back()->set_shape(Shape(inst->type(), sizes));
    }
  }
  return arrays[computation.root()->position()];
}

}  // namespace hlocc
