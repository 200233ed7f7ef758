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

// An array has no other use for its list of elements.
Literal WithBareValue(const Shape& shape, const Literal& value) {
  Literal array = Literal::Elided(shape);
  const_cast<std::vector<Literal>&>(array.elements()).push_back(value);
  return array;
}

const Literal* BareValueOf(const Literal& array) {
  return array.shape().is_array() && !array.elements().empty() ? array.elements().data() : nullptr;
}

std::optional<Literal> FindArrayWithBareValue(const Literal& literal) {
  for (const Literal& leaf : literal.Leaves()) {
    if (BareValueOf(leaf) != nullptr) return leaf;
  }
  return std::nullopt;
}

Literal WithShape(const Literal& array, const Shape& shape) {
  if (const Literal* value = BareValueOf(array)) return WithBareValue(shape, *value);
  return array.is_elided() ? Literal::Elided(shape) : array.Reshaped(shape);
}

}  // namespace hlocc
