// Identities of elementwise arithmetic. Each holds for every value: NaN, the infinities and both
// zeros among floats, and wrap-around among integers. Only the sign and payload of a NaN may
// change. A constant in a pattern never matches a complex number, since even (inf + 0i) * 1 has a
// NaN.

#include <cmath>
#include <limits>

#include "lib/analysis/interval.h"
#include "passes/simplify/queries.h"
#include "passes/simplify/rule.h"

namespace hlocc {
namespace {

using P = const Pattern&;
Pattern Unary(Opcode opcode, P a) { return Pattern(opcode, {a}); }
Pattern Binary(Opcode opcode, P a, P b, Direction direction = {}) {
  return Pattern(opcode, {a, b}, direction);
}
Pattern operator-(P a) { return Unary(Opcode::kNegate, a); }
Pattern operator~(P a) { return Unary(Opcode::kNot, a); }
Pattern operator+(P a, P b) { return Binary(Opcode::kAdd, a, b); }
Pattern operator-(P a, P b) { return Binary(Opcode::kSubtract, a, b); }
Pattern operator*(P a, P b) { return Binary(Opcode::kMultiply, a, b); }
Pattern operator/(P a, P b) { return Binary(Opcode::kDivide, a, b); }
Pattern operator%(P a, P b) { return Binary(Opcode::kRemainder, a, b); }
Pattern operator&(P a, P b) { return Binary(Opcode::kAnd, a, b); }
Pattern operator|(P a, P b) { return Binary(Opcode::kOr, a, b); }
Pattern operator^(P a, P b) { return Binary(Opcode::kXor, a, b); }
Pattern Abs(P a) { return Unary(Opcode::kAbs, a); }
Pattern Max(P a, P b) { return Binary(Opcode::kMaximum, a, b); }
Pattern Min(P a, P b) { return Binary(Opcode::kMinimum, a, b); }
Pattern Power(P a, P b) { return Binary(Opcode::kPower, a, b); }
Pattern Compare(P a, Direction direction, P b) { return Binary(Opcode::kCompare, a, b, direction); }
Pattern Select(P condition, P a, P b) { return Pattern(Opcode::kSelect, {condition, a, b}); }

bool IsPred(ElementType type) { return type == ElementType::kPred; }
// Negation is exact, and undoes itself. Not so in the one float type that has no sign.
bool HasNegation(ElementType type) { return type != ElementType::kF8E8M0FNU; }
bool IsSignedReal(ElementType type) {
  return IsSigned(type) || (IsFloat(type) && HasNegation(type));
}
bool IsNotComplex(ElementType type) { return !IsComplex(type); }
// An s1 has no 1.
bool HasOne(ElementType type) { return type != ElementType::kS1; }

Instruction* SelectTruth(RuleBuilder& b, Instruction* inst) {
  Instruction* condition = inst->operand(0);
  if (inst->shape() != condition->shape()) return nullptr;
  const auto gives = [&](int a, int c) {
    return IsSplatOf(inst->operand(1), a) && IsSplatOf(inst->operand(2), c);
  };
  return gives(1, 0) ? condition : gives(0, 1) ? b.Op(Opcode::kNot, {condition}) : nullptr;
}

// The reciprocal of a splat divisor, rounded to its type, if both are finite and not zero.
std::optional<Literal> Reciprocal(const Instruction* divide) {
  const Literal* divisor = SplatOf(divide->operand(1));
  if (divisor == nullptr || !IsFloat(divide->type())) return std::nullopt;
  Literal reciprocal = Literal::FromDouble(divide->type(), 1 / divisor->GetDouble(0));
  const double product = reciprocal.GetDouble(0) * divisor->GetDouble(0);
  return std::abs(product - 1) < 0.01 ? std::optional(reciprocal) : std::nullopt;
}

Instruction* DivideByConstant(RuleBuilder& b, Instruction* inst) {
  const std::optional<Literal> reciprocal = Reciprocal(inst);
  if (!reciprocal) return nullptr;
  return b.Op(Opcode::kMultiply,
              {inst->operand(0), b.Broadcast(b.Constant(*reciprocal), inst->dims())});
}

// Only then is the reciprocal exact: x / 3 stays a division.
Instruction* DivideByPowerOfTwo(RuleBuilder& b, Instruction* inst) {
  const Literal* divisor = SplatOf(inst->operand(1));
  int exponent = 0;
  if (divisor == nullptr || std::abs(std::frexp(divisor->GetDouble(0), &exponent)) != 0.5) {
    return nullptr;
  }
  return DivideByConstant(b, inst);
}

// One division for each element of the smaller array.
Instruction* DivideByBroadcast(RuleBuilder& b, Instruction* inst) {
  const Instruction* divisor = inst->operand(1);
  if (!IsFloat(inst->type()) || IsNarrowFloat(inst->type()) || !divisor->Is(Opcode::kBroadcast) ||
      SplatOf(divisor) != nullptr || SplatOf(inst->operand(0)) != nullptr) {
    return nullptr;
  }
  Instruction* small = divisor->operand(0);
  Instruction* reciprocal = b.Op(Opcode::kDivide, {b.Splat(small->shape(), 1), small});
  return b.Op(Opcode::kMultiply, {inst->operand(0), b.Clone(*divisor, {reciprocal})});
}

// Narrowing an f32 or f64 and widening it again.
Instruction* ExcessPrecision(RuleBuilder&, Instruction* inst) {
  const Instruction* narrow = inst->operand(0);
  if (!narrow->Is(Opcode::kConvert) || !IsFloat(inst->type()) || !IsFloat(narrow->type()) ||
      BitWidth(narrow->type()) < 16 || narrow->operand(0)->type() != inst->type()) {
    return nullptr;
  }
  return narrow->operand(0);
}

const Pattern x(Pattern::kAny, 0);
const Pattern y(Pattern::kAny, 1);
const Pattern p(Pattern::kAny, 2);      // A pred.
const Pattern v(Pattern::kNoSplat, 0);  // Three constants could be regrouped for ever.
const Pattern c(Pattern::kAnySplat, 1);
const Pattern d(Pattern::kAnySplat, 3);

}  // namespace

Rules ArithmeticRules() {
  constexpr double kAllOnes = -1;
  constexpr double kHighest = std::numeric_limits<double>::infinity();
  constexpr double kLowest = -kHighest;
  // NOLINTBEGIN(misc-redundant-expression): x - x is a pattern.
  return {
      // Not x + 0 for floats: -0 + 0 is 0. An integer zero matches either sign.
      Rule("add-zero", x + -0.0, x),
      Rule("add-negated", x + -y, x - y).If(HasNegation),
      Rule("add-constants", (v + c) + d, v + (c + d)).If(IsInteger),
      Rule("add-back", (x - y) + y, x).If(IsInteger),
      Rule("subtract-zero", x - 0.0, x),
      // Not for floats: inf - inf is NaN.
      Rule("subtract-self", x - x, 0.0).If(IsInteger),
      Rule("subtract-from-zero", -0.0 - x, -x).If(IsSignedReal),
      Rule("subtract-negated", x - -y, x + y).If(HasNegation),
      Rule("subtract-back", (x + y) - y, x).If(IsInteger),
      Rule("negate-twice", -(-x), x).If(HasNegation),
      Rule("multiply-one", x * 1, x),
      Rule("multiply-minus-one", x * -1, -x).If(IsSignedReal),
      Rule("multiply-zero", x * 0.0, 0.0).If(IsIntegerOrPred),
      Rule("multiply-negated", -x * -y, x * y).If(IsSignedReal),
      Rule("multiply-constants", (v * c) * d, v * (c * d)).If(IsInteger),
      Rule("divide-one", x / 1, x),
      Rule("divide-power-of-two", Opcode::kDivide, DivideByPowerOfTwo),
      Rule("remainder-one", x % 1, 0.0).If(IsInteger),
      Rule("power-zero", Power(x, 0.0), 1).If(HasOne),
      Rule("power-one", Power(x, 1), x),
      Rule("power-two", Power(x, 2), x * x),
      Rule("power-minus-one", Power(x, -1), 1 / x).If(IsFloat),
      Rule("abs-twice", Abs(Abs(x)), Abs(x)).If(IsNotComplex),
      Rule("abs-negated", Abs(-x), Abs(x)).If(IsSignedReal),
      Rule("maximum-self", Max(x, x), x),
      Rule("minimum-self", Min(x, x), x),
      Rule("maximum-lowest", Max(x, kLowest), x),
      Rule("minimum-highest", Min(x, kHighest), x),
      Rule("real-of-complex", Unary(Opcode::kReal, Binary(Opcode::kComplex, x, y)), x),
      Rule("imag-of-complex", Unary(Opcode::kImag, Binary(Opcode::kComplex, x, y)), y),

      Rule("not-twice", ~~x, x),
      Rule("and-self", x & x, x),
      Rule("and-zero", x & 0.0, 0.0),
      Rule("and-ones", x & kAllOnes, x),
      Rule("or-self", x | x, x),
      Rule("or-zero", x | 0.0, x),
      Rule("or-ones", x | kAllOnes, kAllOnes),
      Rule("xor-self", x ^ x, 0.0),
      Rule("xor-zero", x ^ 0.0, x),
      Rule("xor-ones", x ^ kAllOnes, ~x),
      Rule("shift-left-zero", Binary(Opcode::kShiftLeft, x, 0.0), x),
      Rule("shift-right-logical-zero", Binary(Opcode::kShiftRightLogical, x, 0.0), x),
      Rule("shift-right-arithmetic-zero", Binary(Opcode::kShiftRightArithmetic, x, 0.0), x),

      // Not for floats: NaN differs from itself.
      Rule("equal-self", Compare(x, Direction::kEq, x), 1).If(IsIntegerOrPred),
      Rule("unequal-self", Compare(x, Direction::kNe, x), 0.0).If(IsIntegerOrPred),
      Rule("equal-true", Compare(x, Direction::kEq, 1), x).If(IsPred),
      Rule("unequal-false", Compare(x, Direction::kNe, 0.0), x).If(IsPred),
      Rule("select-true", Select(1, x, y), x),
      Rule("select-false", Select(0.0, x, y), y),
      Rule("select-same", Select(p, x, x), x),
      Rule("select-not", Select(~p, x, y), Select(p, y, x)),
      Rule("select-truth", Opcode::kSelect, SelectTruth),
      Rule("select-twice", Select(p, Select(p, x, y), y), Select(p, x, y)),
  };
  // NOLINTEND(misc-redundant-expression)
}

Rules FastMathRules() {
  return {
      Rule("divide-constant", Opcode::kDivide, DivideByConstant),
      Rule("divide-broadcast", Opcode::kDivide, DivideByBroadcast),
      Rule("divide-sqrt", x / Unary(Opcode::kSqrt, y), x * Unary(Opcode::kRsqrt, y)).If(IsFloat),
      Rule("excess-precision", Opcode::kConvert, ExcessPrecision),
  };
}

}  // namespace hlocc
