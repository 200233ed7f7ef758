// Arrays with no elements. An empty result becomes a broadcast of zero, which cuts it off from all
// that led to it, and an op with an empty operand gives what it would have started from.

#include "passes/simplify/rule.h"

namespace hlocc {
namespace {

bool IsEmpty(const Instruction* inst) {
  return inst->shape().is_array() && Contains(inst->dims(), 0);
}

Instruction* EmptyResult(RuleBuilder& b, Instruction* inst) {
  if (!IsEmpty(inst) || inst->Is(Opcode::kParameter)) return nullptr;
  if (inst->Is(Opcode::kBroadcast) && inst->operand(0)->Is(Opcode::kConstant) &&
      inst->operand(0)->rank() == 0) {
    return nullptr;
  }
  // These may do something besides giving their result.
  if (inst->HasTrait(kSideEffect) || inst->HasTrait(kCollective) || inst->HasTrait(kControlFlow) ||
      inst->Has(attr::kCalls) || inst->Is(Opcode::kCustomCall) || inst->Is(Opcode::kAsyncDone)) {
    return nullptr;
  }
  return b.Splat(inst->shape(), 0);
}

Instruction* ConcatenateEmpty(RuleBuilder& b, Instruction* inst) {
  if (std::ranges::none_of(inst->operands(), IsEmpty) || IsEmpty(inst)) return nullptr;
  Operands kept;
  std::ranges::remove_copy_if(inst->operands(), std::back_inserter(kept), IsEmpty);
  return b.Concatenate(std::move(kept), inst->Get(attr::kDimensions)[0]);
}

// For pad and reduce, whose second half of operands are the scalars to fill with.
Instruction* FillFromScalars(RuleBuilder& b, Instruction* inst) {
  if (!IsEmpty(inst->operand(0))) return nullptr;
  if (!inst->shape().is_tuple()) return b.Broadcast(inst->operand(1), inst->dims());
  const int64_t count = inst->operand_count() / 2;
  Operands results;
  for (int64_t i = 0; i < count; ++i) {
    results.push_back(b.Broadcast(inst->operand(count + i), inst->shape().element(i).dims()));
  }
  return b.Tuple(std::move(results));
}

Instruction* DotEmpty(RuleBuilder& b, Instruction* inst) {
  return IsEmpty(inst->operand(0)) ? b.Splat(inst->shape(), 0) : nullptr;
}

Instruction* UpdateEmpty(RuleBuilder&, Instruction* inst) {
  const Instruction* update = inst->operand(inst->Is(Opcode::kScatter) ? 2 : 1);
  return inst->shape() == inst->operand(0)->shape() && IsEmpty(update) ? inst->operand(0) : nullptr;
}

}  // namespace

Rules EmptyArrayRules() {
  return {
      Rule("empty-result", 0U, EmptyResult),
      Rule("concatenate-empty", Opcode::kConcatenate, ConcatenateEmpty),
      Rule("pad-empty", Opcode::kPad, FillFromScalars),
      Rule("reduce-empty", Opcode::kReduce, FillFromScalars),
      Rule("dot-empty", Opcode::kDot, DotEmpty),
      Rule("update-empty", Opcode::kDynamicUpdateSlice, UpdateEmpty),
      Rule("scatter-empty", Opcode::kScatter, UpdateEmpty),
  };
}

}  // namespace hlocc
