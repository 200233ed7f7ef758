// The maximum of two floats takes four or five instructions, for the sake of NaN and -0, and a
// 16-bit float must be widened first. That of two 16-bit integers takes one, on twice the lanes. So
// a long reduction compares keys that are in the order of the numbers, with every NaN at the end
// that wins.

#include "lib/analysis/kernel.h"
#include "lib/analysis/reducer.h"
#include "passes/common/expansion.h"
#include "targets/cpu/passes/cpu_passes.h"

namespace hlocc {
namespace {

// Reverses the order of the negative numbers' bits, and is its own inverse.
Expr Mirrored(Expr bits) {
  return bits ^ (bits.Apply(Opcode::kShiftRightArithmetic, {bits.Int(15)}) & INT16_MAX);
}

Instruction* CompareKeys(Builder& b, Instruction* reduce) {
  if (!reduce->Is(Opcode::kReduce) || reduce->shape().is_tuple() || !IsLongFold(*reduce))
    return nullptr;
  const ElementType type = reduce->type();
  const auto ops = SimpleReducerOps(*reduce->Get(attr::kToApply));
  if (!ops || !IsFloat(type) || BitWidth(type) != 16 || reduce->operand(0)->type() != type ||
      (ops->front() != Opcode::kMaximum && ops->front() != Opcode::kMinimum)) {
    return nullptr;
  }
  // The NaNs of one sign lie at the losing end, and this much wraps them round to the other.
  const int64_t nans = (int64_t{1} << GetTypeInfo(type).format.mantissa_bits) - 1;
  const int64_t shift = ops->front() == Opcode::kMaximum ? -nans : nans;
  auto key = [&](Instruction* x) { return Mirrored(Expr(b, x).BitsAs(ElementType::kS16)) + shift; };
  Instruction* best = b.Op(Opcode::kReduce, {key(reduce->operand(0)), key(reduce->operand(1))},
                           {attr::kDimensions(reduce->Get(attr::kDimensions)),
                            attr::kToApply(b.Reducer(ops->front(), ElementType::kS16))});
  return Mirrored(Expr(b, best) - shift).BitsAs(type);
}

}  // namespace

absl::StatusOr<bool> UseIntegerExtrema(Module& module) {
  return RewriteSequential(module, CompareKeys);
}

}  // namespace hlocc
