// A model with a batch of one has a dimension of size 1 in every array. A dot drops such
// dimensions, and the reshape that restores them sinks through the ops that follow until it meets
// another. So the ops between two dots have the same dimensions as they do, and nothing stands in
// fusion's way.

#include "passes/simplify/queries.h"
#include "passes/simplify/rule.h"

namespace hlocc {
namespace {

bool AddsUnitDims(const Instruction* inst) {
  return inst->Is(Opcode::kReshape) && Contains(inst->dims(), 1) && IsUnitReshape(inst);
}

Instruction* Squeeze(Builder& b, Instruction* x) { return b.Reshape(x, Squeezed(x->dims())); }

// What the dimensions `dims` of `x` are numbered once it is squeezed.
Dims Renumbered(const Instruction* x, const Dims& dims) {
  const Dims kept = NonUnitDims(x->dims());
  Dims renumbered;
  for (int64_t d : dims) {
    if (Contains(kept, d)) renumbered.push_back(IndexOf(kept, d));
  }
  return renumbered;
}

Instruction* SqueezeDot(RuleBuilder& b, Instruction* inst) {
  if (!Contains(inst->operand(0)->dims(), 1) && !Contains(inst->operand(1)->dims(), 1)) {
    return nullptr;
  }
  Instruction* dot = b.Resized(*inst, Squeezed(inst->dims()),
                               {Squeeze(b, inst->operand(0)), Squeeze(b, inst->operand(1))});
  for (int side = 0; side < 2; ++side) {
    for (AttrKey<Dims> key : {kDotSides[side].batch, kDotSides[side].contracting}) {
      SetDims(dot, key, Renumbered(inst->operand(side), inst->Get(key)));
    }
  }
  return b.Reshape(dot, inst->dims());
}

Instruction* SqueezeElementwise(RuleBuilder& b, Instruction* inst) {
  if (std::ranges::none_of(inst->operands(), AddsUnitDims) || !IsPlainElementwise(inst)) {
    return nullptr;
  }
  Operands operands;
  for (Instruction* operand : inst->operands()) operands.push_back(Squeeze(b, operand));
  return b.Reshape(b.Resized(*inst, Squeezed(inst->dims()), operands), inst->dims());
}

Instruction* SqueezedTranspose(Builder& b, const Instruction* transpose) {
  Instruction* x = transpose->operand(0);
  return b.Transpose(Squeeze(b, x), Renumbered(x, transpose->Get(attr::kDimensions)));
}

// Any other transpose keeps its rank, so that a convolution beside it can absorb it.
Instruction* TransposeAfterReshape(RuleBuilder& b, Instruction* inst) {
  if (!AddsUnitDims(inst->operand(0))) return nullptr;
  return b.Reshape(SqueezedTranspose(b, inst), inst->dims());
}

Instruction* ReshapeAfterTranspose(RuleBuilder& b, Instruction* inst) {
  const Instruction* transpose = inst->operand(0);
  if (!transpose->Is(Opcode::kTranspose) || inst->rank() == transpose->rank() ||
      inst->dims() != Squeezed(transpose->dims())) {
    return nullptr;
  }
  return SqueezedTranspose(b, transpose);
}

}  // namespace

Rules UnitDimRules() {
  return {
      Rule("squeeze-dot", Opcode::kDot, SqueezeDot),
      Rule("squeeze-elementwise", kElementwise, SqueezeElementwise),
      Rule("squeeze-transpose", Opcode::kTranspose, TransposeAfterReshape),
      Rule("squeeze-before-transpose", Opcode::kReshape, ReshapeAfterTranspose),
  };
}

}  // namespace hlocc
