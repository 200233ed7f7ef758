#include "passes/common/expansion.h"

#include <algorithm>
#include <limits>

#include "lib/eval/runnable.h"

namespace hlocc {
namespace {

Instruction* TakeLeaves(Builder& b, const Shape& shape, std::span<const Expr>& leaves) {
  if (!shape.is_tuple()) return std::exchange(leaves, leaves.subspan(1)).front();
  Operands elements;
  for (const Shape& element : shape.elements()) elements.push_back(TakeLeaves(b, element, leaves));
  return b.Tuple(std::move(elements));
}

Instruction* LoopState(Builder& b, Expr i, const Exprs& inputs, const Exprs& state) {
  Operands all = {i};
  all.insert(all.end(), inputs.begin(), inputs.end());
  all.insert(all.end(), state.begin(), state.end());
  return b.Tuple(std::move(all));
}

}  // namespace

absl::StatusOr<bool> ExpandIf(Module& module, InstructionTest matches, Rewriter expand) {
  bool changed = false;
  for (Computation* computation : module.Computations()) {
    if (std::ranges::none_of(computation->instructions(), [&](auto* i) { return matches(*i); })) {
      continue;
    }
    HLOCC_ASSIGN_OR_RETURN(
        const bool changed_one,
        Rewrite(*computation, [&](Builder& b, Instruction* inst) -> absl::StatusOr<Instruction*> {
          return matches(*inst) && CheckRunnable(*inst).ok() ? expand(b, inst) : nullptr;
        }));
    changed |= changed_one;
  }
  if (changed) module.RemoveUnusedComputations();
  return changed;
}

Expr IndexConstant(Builder& b, int64_t value) {
  return {b, b.SplatInt(Shape(ElementType::kS64), value)};
}

Expr IndexIota(Builder& b, const Dims& sizes, int64_t dim) {
  return {b, b.Iota(Shape(ElementType::kS64, sizes), dim)};
}

Expr AsIndex(Expr x) {
  if (x->type() == ElementType::kU64) x = x.Min(x.Int(std::numeric_limits<int64_t>::max()));
  return x.As(ElementType::kS64);
}

Expr Stack(Builder& b, const Exprs& parts, int64_t dim) {
  Dims sizes = parts[0]->dims();
  sizes.insert(sizes.begin() + dim, 1);
  Operands slices;
  for (const Expr& part : parts) slices.push_back(part.Reshape(sizes));
  return {b, b.Concatenate(std::move(slices), dim)};
}

Expr KeepNans(Expr before, Expr after) {
  if (IsComplex(after->type())) {
    auto part = [&](Opcode op) { return KeepNans(before.Apply(op), after.Apply(op)); };
    return part(Opcode::kReal).Apply(Opcode::kComplex, {part(Opcode::kImag)});
  }
  auto is_nan = [](Expr x) { return x.Compare(Direction::kNe, x); };
  return (is_nan(before) & is_nan(after)).Select(before, after);
}

Instruction* Zeros(Builder& b, const Shape& shape) {
  Exprs leaves;
  for (const Shape& leaf : shape.Leaves()) {
    leaves.emplace_back(b, leaf.is_token()
                               ? b.Op(Opcode::kAfterAll, leaf, {})
                               : b.Broadcast(b.Constant(Literal(Shape(leaf.type()))), leaf.dims()));
  }
  return FromLeaves(b, shape, leaves);
}

Exprs OperandsOf(Builder& b, const Instruction& inst) {
  Exprs operands;
  for (Instruction* operand : inst.operands()) operands.emplace_back(b, operand);
  return operands;
}

Exprs LeavesOf(Builder& b, Instruction* value) {
  if (!value->shape().is_tuple()) return {{b, value}};
  Exprs leaves;
  for (const Expr& element : ElementsOf(b, value)) {
    std::ranges::copy(LeavesOf(b, element), std::back_inserter(leaves));
  }
  return leaves;
}

Instruction* FromLeaves(Builder& b, const Shape& shape, std::span<const Expr> leaves) {
  return TakeLeaves(b, shape, leaves);
}

Exprs ElementsOf(Builder& b, Instruction* value) {
  if (!value->shape().is_tuple()) return {{b, value}};
  Exprs elements;
  for (int64_t i = 0; i < std::ssize(value->shape().elements()); ++i) {
    elements.emplace_back(b, b.Element(value, i));
  }
  return elements;
}

Exprs ForLoop(Builder& b, int64_t count, const Exprs& inputs, Exprs state, LoopBody body) {
  if (count == 0) return state;
  Instruction* initial = LoopState(b, IndexConstant(b, 0), inputs, state);
  const std::string_view name = OpName(b.origin()->opcode());

  Builder test(b.module()->AddComputation(Format("{}_condition", name)), b.origin());
  test.computation()->set_root(Expr(test, test.Element(test.Parameter(0, initial->shape()), 0)) <
                               count);

  Builder step(b.module()->AddComputation(Format("{}_body", name)), b.origin());
  const Exprs all = ElementsOf(step, step.Parameter(0, initial->shape()));
  const Exprs inner_inputs(all.begin() + 1, all.end() - std::ssize(state));
  Exprs inner_state(all.end() - std::ssize(state), all.end());
  body(step, all[0], inner_inputs, inner_state);
  step.computation()->set_root(LoopState(step, all[0] + 1, inner_inputs, inner_state));

  Instruction* loop = b.Op(Opcode::kWhile, initial->shape(), {initial},
                           {attr::kCondition(test.computation()), attr::kBody(step.computation())});
  for (size_t k = 0; k < state.size(); ++k) state[k] = {b, b.Element(loop, 1 + inputs.size() + k)};
  return state;
}

}  // namespace hlocc
