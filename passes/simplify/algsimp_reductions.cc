// Reductions that have one element to combine, and data movement that a reduction can absorb. The
// initial value always takes part: a sum of the one element -0 is 0 + -0, which is 0.

#include "lib/analysis/reducer.h"
#include "passes/common/apply.h"
#include "passes/simplify/queries.h"
#include "passes/simplify/rule.h"

namespace hlocc {
namespace {

// The result of a reduce or reduce-window whose every output has one input element.
Instruction* CombineOnce(RuleBuilder& b, Instruction* inst) {
  const int64_t count = inst->operand_count() / 2;
  const Computation& reducer = *inst->Get(attr::kToApply);
  Operands arguments = inst->operands();
  std::ranges::rotate(arguments, arguments.begin() + count);
  const bool tuple = inst->shape().is_tuple();
  if (!CanApplyToArrays(reducer, arguments) || tuple != reducer.root()->shape().is_tuple()) {
    return nullptr;
  }
  const Dims& sizes = (tuple ? inst->shape().element(0) : inst->shape()).dims();
  for (int64_t i = 0; i < count; ++i) {
    arguments[i] = b.Broadcast(arguments[i], sizes);
    arguments[count + i] = b.Reshape(arguments[count + i], sizes);
  }
  return ApplyToArrays(b, reducer, arguments);
}

Instruction* ReduceUnitDims(RuleBuilder& b, Instruction* inst) {
  const Dims sizes = Pick(inst->operand(0)->dims(), inst->Get(attr::kDimensions));
  return Product(sizes) == 1 ? CombineOnce(b, inst) : nullptr;
}

Instruction* Reduce(RuleBuilder& b, const Instruction& like, Instruction* x, Dims dims) {
  Instruction* reduce =
      b.Resized(like, Pick(x->dims(), OtherDims(x->rank(), dims)), {x, like.operand(1)});
  reduce->Set(attr::kDimensions(std::move(dims)));
  return reduce;
}

Instruction* ReduceUnitReshape(RuleBuilder& b, Instruction* inst) {
  const Instruction* reshape = inst->operand(0);
  if (inst->shape().is_tuple() || !IsUnitReshape(reshape)) return nullptr;
  Instruction* x = reshape->operand(0);
  if (x->rank() > reshape->rank()) return nullptr;
  Dims dims;
  for (int64_t d : inst->Get(attr::kDimensions)) {
    if (reshape->dims()[d] != 1) dims.push_back(DimAfterReshape(reshape->dims(), x->dims(), d));
  }
  return b.Reshape(Reduce(b, *inst, x, dims), inst->dims());
}

// Unless the reducer commutes, the elements of each result must stay in their order.
Instruction* ReduceTranspose(RuleBuilder& b, Instruction* inst) {
  const Instruction* transpose = inst->operand(0);
  if (inst->shape().is_tuple() || !transpose->Is(Opcode::kTranspose)) return nullptr;
  const Dims& permutation = transpose->Get(attr::kDimensions);
  const Dims kept = OtherDims(transpose->rank(), inst->Get(attr::kDimensions));
  Dims reduced = Pick(permutation, OtherDims(transpose->rank(), kept));
  if (SimpleReducerOps(*inst->Get(attr::kToApply))) std::ranges::sort(reduced);
  if (!std::ranges::is_sorted(reduced)) return nullptr;
  Dims order = Pick(permutation, kept);
  const Dims remaining = OtherDims(transpose->rank(), reduced);
  for (int64_t& dim : order) dim = IndexOf(remaining, dim);
  return b.Transpose(Reduce(b, *inst, transpose->operand(0), reduced), order);
}

Instruction* UnitWindow(RuleBuilder& b, Instruction* inst) {
  const std::vector<WindowDim>& window = inst->Get(attr::kWindow);
  return std::ranges::count(window, WindowDim{}) == std::ssize(window) ? CombineOnce(b, inst)
                                                                       : nullptr;
}

// The copies that a broadcast makes change nothing under max, min, and or or, and multiply a sum.
Instruction* ReduceBroadcast(RuleBuilder& b, Instruction* inst) {
  const Instruction* broadcast = inst->operand(0);
  if (inst->shape().is_tuple() || !broadcast->Is(Opcode::kBroadcast)) return nullptr;
  const Dims& reduced = inst->Get(attr::kDimensions);
  const Dims& own = broadcast->Get(attr::kDimensions);
  const Dims copied = OtherDims(broadcast->rank(), own, OtherDims(broadcast->rank(), reduced));
  const int64_t copies = Product(Pick(broadcast->dims(), copied));
  const auto ops = SimpleReducerOps(*inst->Get(attr::kToApply));
  const ElementType type = inst->type();
  if (copies <= 1 || !ops || broadcast->type() != type || IsComplex(type)) return nullptr;
  constexpr Opcode kIdempotent[] = {Opcode::kMaximum, Opcode::kMinimum, Opcode::kAnd, Opcode::kOr};
  const bool sums = ops->front() == Opcode::kAdd && type != ElementType::kPred;
  if (!sums && !Contains(kIdempotent, ops->front())) return nullptr;

  const ElementType wide = IsNarrowFloat(type) ? ElementType::kF32 : type;
  Instruction* x = b.Convert(broadcast->operand(0), wide);
  const Dims left = OtherDims(broadcast->rank(), copied);
  auto among_left = [&](const Dims& dims) {
    Dims result;
    for (int64_t dim : dims) {
      if (Contains(left, dim)) result.push_back(IndexOf(left, dim));
    }
    return result;
  };
  x = b.Broadcast(x, Pick(broadcast->dims(), left), among_left(own));
  Instruction* initial = b.Convert(inst->operand(1), wide);
  x = b.Op(Opcode::kReduce, {x, sums ? b.Constant(IdentityOf(Opcode::kAdd, wide)) : initial},
           {attr::kDimensions(among_left(reduced)), attr::kToApply(b.Reducer(ops->front(), wide))});
  if (!sums) return b.Convert(x, type);
  // Terms that cancel could overflow if they were scaled first.
  x = b.Op(Opcode::kMultiply, {x, b.SplatInt(x->shape(), copies)});
  return b.Convert(b.Op(Opcode::kAdd, {b.Broadcast(initial, x->dims()), x}), type);
}

Instruction* SortUnitDim(RuleBuilder& b, Instruction* inst) {
  if (inst->operand(0)->dims()[inst->Get(attr::kDimensions)[0]] > 1) return nullptr;
  return inst->shape().is_tuple() ? b.Tuple(inst->operands()) : inst->operand(0);
}

}  // namespace

Rules ReductionRules() {
  return {
      Rule("reduce-unit-dims", Opcode::kReduce, ReduceUnitDims),
      Rule("reduce-unit-reshape", Opcode::kReduce, ReduceUnitReshape),
      Rule("reduce-transpose", Opcode::kReduce, ReduceTranspose),
      Rule("reduce-broadcast", Opcode::kReduce, ReduceBroadcast),
      Rule("reduce-window-unit", Opcode::kReduceWindow, UnitWindow),
      Rule("sort-unit-dim", Opcode::kSort, SortUnitDim),
  };
}

}  // namespace hlocc
