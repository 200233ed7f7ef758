// Removes the integer ops that known bounds decide. JAX guards every index with
// `select(i < 0, i + n, i)` and every modulus with tests of sign; on a loop counter or an iota they
// all go, and so does the bounds test of a scatter.

#include <bit>

#include "lib/analysis/integer_ranges.h"
#include "lib/ir/rewrite.h"
#include "passes/simplify/optimization.h"

namespace hlocc {
namespace {

// The operand that always equals the result, or null.
Instruction* DecidedOperand(const Instruction* inst, const IntegerRanges& ranges) {
  const auto of = [&](int i) { return ranges.Of(inst->operand(i)); };
  const auto at_most = [&](int i, int j) { return of(i).max <= of(j).min; };
  int chosen = -1;
  if (inst->Is(Opcode::kSelect)) {
    if (of(0).min == of(0).max) chosen = of(0).min != 0 ? 1 : 2;
  } else if (inst->Is(Opcode::kMaximum) || inst->Is(Opcode::kMinimum)) {
    const int lesser = at_most(0, 1) ? 0 : at_most(1, 0) ? 1 : -1;
    chosen = lesser >= 0 && inst->Is(Opcode::kMaximum) ? 1 - lesser : lesser;
  } else if (inst->Is(Opcode::kClamp)) {
    if (at_most(0, 1) && at_most(1, 2)) chosen = 1;
  } else if (inst->Is(Opcode::kAbs)) {
    if (of(0).min >= 0) chosen = 0;
  } else if (inst->Is(Opcode::kRemainder)) {
    if (of(0).min >= 0 && of(0).max < of(1).min) chosen = 0;
  }
  return chosen < 0 ? nullptr : inst->operand(chosen);
}

// A signed division needs corrections for negative numbers, which a shift or a mask does not make.
Instruction* DivideByShifting(Builder& b, const Instruction* inst, const IntegerRanges& ranges) {
  if (!inst->Is(Opcode::kDivide) && !inst->Is(Opcode::kRemainder)) return nullptr;
  const Interval divisor = ranges.Of(inst->operand(1));
  const auto value = static_cast<uint64_t>(divisor.min);
  if (!IsSigned(inst->type()) || ranges.Of(inst->operand(0)).min < 0 || divisor.min <= 0 ||
      divisor.min != divisor.max || !std::has_single_bit(value)) {
    return nullptr;
  }
  const bool divides = inst->Is(Opcode::kDivide);
  const auto amount = static_cast<int64_t>(divides ? std::countr_zero(value) : value - 1);
  return b.Op(divides ? Opcode::kShiftRightLogical : Opcode::kAnd,
              {inst->operand(0), b.SplatInt(inst->shape(), amount)});
}

Instruction* Simplify(Builder& b, Instruction* inst, IntegerRanges& ranges) {
  if (!inst->shape().is_array() || !IsIntegerOrPred(inst->type())) return nullptr;
  const Interval range = ranges.Add(inst);
  if (!inst->IsElementwise()) return nullptr;
  if (range.min == range.max) return b.SplatInt(inst->shape(), static_cast<int64_t>(range.min));
  if (Instruction* operand = DecidedOperand(inst, ranges)) return operand;
  return DivideByShifting(b, inst, ranges);
}

}  // namespace

absl::StatusOr<bool> SimplifyByRanges(Module& module) {
  if (!CanOptimize(module)) return false;
  auto counters = FindCounterRanges(module);
  bool changed = false;
  for (Computation* computation : module.Computations()) {
    IntegerRanges ranges(counters[computation]);
    const auto simplify = [&](Builder& b, Instruction* inst) {
      const size_t first_new = computation->instructions().size();
      Instruction* result = Simplify(b, inst, ranges);
      for (const Instruction* added : std::span(computation->instructions()).subspan(first_new)) {
        ranges.Add(added);
      }
      return result;
    };
    HLOCC_ASSIGN_OR_RETURN(const bool changed_one, Rewrite(*computation, simplify));
    changed |= changed_one;
  }
  return changed;
}

}  // namespace hlocc
