// Spells out the forms of core ops that code generators do not take: scalar operands of select and
// clamp, a vector of start indices, tuple constants, bitcasts between widths, TopK as a custom
// call, the weak order, and a reducer's one result in a tuple.
#include <cmath>

#include "lib/ir/custom_call.h"
#include "passes/lower/lowering.h"
#include "passes/lower/regroup.h"

namespace hlocc {
namespace {

using enum Opcode;

bool HasScalarOperand(const Instruction& inst) {
  return (inst.Is(kSelect) || inst.Is(kClamp)) && inst.rank() > 0 &&
         (inst.operand(0)->rank() == 0 || inst.operand(2)->rank() == 0);
}

bool HasStartVector(const Instruction& inst) {
  if (!inst.Is(kDynamicSlice) && !inst.Is(kDynamicUpdateSlice)) return false;
  return inst.operand_count() > (inst.Is(kDynamicSlice) ? 1 : 2) &&
         inst.operands().back()->rank() == 1;
}

// A reducer of one array that gives `(f32[])`, or null.
Computation* TupledReducer(const Instruction& inst) {
  if (!Contains(std::array{kReduce, kReduceWindow, kScatter, kSelectAndScatter}, inst.opcode())) {
    return nullptr;
  }
  Computation* reducer = inst.Get(inst.Is(kSelectAndScatter) ? attr::kScatter : attr::kToApply);
  return reducer->root()->shape().elements().size() == 1 ? reducer : nullptr;
}

Instruction* Untuple(Builder& b, const Instruction& inst, const Computation& reducer) {
  Builder plain(b.module()->CloneComputation(reducer), &inst);
  plain.computation()->set_root(plain.Element(plain.computation()->root(), 0));
  Instruction* result = b.Clone(inst, inst.operands());
  result->ReplaceCalledComputation(&reducer, plain.computation());
  result->set_shape(inst.shape().Leaves()[0]);
  return inst.shape().is_tuple() ? b.Tuple({result}) : result;
}

// The weak order is the total order of values that have one zero, and one NaN at the top. JAX's
// sorts say the same in the same way.
Instruction* WeakKey(Expr x) {
  if (GetTypeInfo(x->type()).format.non_finite != NonFinite::kIeee) x = x.As(ElementType::kF32);
  const Expr zero = x.Real(0);
  const Expr number = x.Compare(Direction::kEq, zero).Select(zero, x);
  return x.Compare(Direction::kNe, x).Select(x.Real(NAN), number);
}

bool IsShorthand(const Instruction& inst) {
  if (inst.Has(attr::kComparisonOrder) || TupledReducer(inst) != nullptr) return true;
  if (inst.Is(kConstant)) return !inst.shape().is_array();
  if (inst.Is(kBitcastConvert)) return BitWidth(inst.type()) != BitWidth(inst.operand(0)->type());
  return HasScalarOperand(inst) || HasStartVector(inst) ||
         IsCustomCall(inst, CustomCallKind::kTopK);
}

absl::StatusOr<Instruction*> Expand(Builder& b, Instruction* inst) {
  Operands& operands = inst->mutable_operands();
  if (HasScalarOperand(*inst)) {
    for (Instruction*& x : operands) x = x->rank() == 0 ? b.Broadcast(x, inst->dims()) : x;
    return inst;
  }
  if (HasStartVector(*inst)) {
    const Expr starts(b, operands.back());
    operands.pop_back();
    for (int64_t d = 0; d < inst->rank(); ++d) operands.push_back(starts.At(d));
    return inst;
  }
  if (inst->Is(kCompare)) {
    for (Instruction*& x : operands) x = WeakKey({b, x});
    inst->Erase(attr::kComparisonOrder);
    inst->Set(attr::kComparisonType(ComparisonType::kTotalOrder));
    return inst;
  }
  if (const Computation* reducer = TupledReducer(*inst)) return Untuple(b, *inst, *reducer);
  if (inst->Is(kBitcastConvert)) return RegroupBits(b, operands[0], inst->shape());
  if (inst->Is(kCustomCall)) {
    return b.Op(kTopk, inst->shape(), operands, {attr::kK(inst->shape().element(0).dims().back())});
  }
  Exprs leaves;
  for (const Literal& leaf : inst->literal().Leaves()) {
    leaves.emplace_back(b, leaf.shape().is_array() ? b.Constant(leaf) : Zeros(b, leaf.shape()));
  }
  return FromLeaves(b, inst->shape(), leaves);
}

}  // namespace

absl::StatusOr<bool> ExpandShorthands(Module& module) {
  return ExpandIf(module, IsShorthand, Expand);
}

}  // namespace hlocc
