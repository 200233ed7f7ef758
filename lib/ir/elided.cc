#include "lib/ir/elided.h"

namespace hlocc {

std::vector<Instruction*> ElidedConstants(const Module& module) {
  std::vector<Instruction*> constants;
  for (const Computation* computation : module.Computations()) {
    for (Instruction* inst : computation->instructions()) {
      if (inst->Is(Opcode::kConstant) && inst->literal().is_elided()) constants.push_back(inst);
    }
  }
  return constants;
}

std::vector<Instruction*> FillableConstants(const Module& module) {
  std::vector<Instruction*> constants = ElidedConstants(module);
  std::erase_if(constants, [](const Instruction* constant) {
    return FindArrayWithBareValue(constant->literal()).has_value();
  });
  return constants;
}

std::optional<Literal> FindArrayWithBareValue(const Literal& literal) {
  for (const Literal& leaf : literal.Leaves()) {
    if (leaf.bare_value() != nullptr) return leaf;
  }
  return std::nullopt;
}

Literal WithShape(const Literal& array, const Shape& shape) {
  return array.is_elided() ? Literal::Elided(shape, array.bare_value()) : array.Reshaped(shape);
}

}  // namespace hlocc
