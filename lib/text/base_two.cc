#include "lib/text/base_two.h"

#include <numbers>

#include "lib/ir/builder.h"
#include "lib/ir/result_accuracy.h"
#include "lib/ir/shape_inference.h"

namespace hlocc {
namespace {

using enum Opcode;

Instruction* OverLn2(Builder& b, Instruction* y) {
  return b.Op(kMultiply, {y, b.Splat(y->shape(), std::numbers::log2e)});
}

// In f64, the quotient of two logarithms may miss the exponent of a power of two.
Instruction* RoundedAtPowersOfTwo(Builder& b, Instruction* x, Instruction* y) {
  constexpr int64_t kMantissa = (int64_t{1} << 52) - 1;
  const Shape integers(ElementType::kU64, x->dims());
  Instruction* bits = b.Op(kBitcastConvert, integers, {x});
  Instruction* mantissa = b.Op(kAnd, {bits, b.SplatInt(integers, kMantissa)});
  Instruction* normal = b.Compare(Direction::kEq, mantissa, b.SplatInt(integers, 0));
  Instruction* denormal = b.Compare(Direction::kEq, b.Op(kPopcnt, {bits}), b.SplatInt(integers, 1));
  return b.Select(b.Op(kOr, {normal, denormal}), b.Op(kRoundNearestEven, {y}), y);
}

// In double precision, whatever the type of `x`.
Instruction* Log2(Builder& b, Instruction* x) {
  if (IsComplex(x->type())) {
    Instruction* log = b.Op(kLog, {b.Convert(x, ElementType::kC128)});
    Instruction* real = OverLn2(b, b.Op(kReal, {log}));
    return b.Op(kComplex, {real, OverLn2(b, b.Op(kImag, {log}))});
  }
  Instruction* y = OverLn2(b, b.Op(kLog, {b.Convert(x, ElementType::kF64)}));
  return x->type() == ElementType::kF64 ? RoundedAtPowersOfTwo(b, x, y) : y;
}

// A GPU's f64 `power` may miss a power of two by a unit. Dropping the last few bits repairs that,
// except far down among the denormals, where those bits are the whole number.
Instruction* Exp2(Builder& b, Instruction* x) {
  Instruction* y = b.Op(kPower, {b.Splat(x->shape(), 2), x});
  if (x->type() != ElementType::kF64) return y;
  Instruction* is_whole = b.Compare(Direction::kEq, x, b.Op(kFloor, {x}));
  Instruction* has_room = b.Compare(Direction::kGt, x, b.Splat(x->shape(), -1060));
  Instruction* rounded =
      b.Op(kReducePrecision, {y}, {attr::kExponentBits(11), attr::kMantissaBits(48)});
  return b.Select(b.Op(kAnd, {is_whole, has_room}), rounded, y);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Instruction>> ToBaseTwo(Computation& computation,
                                                       const Instruction& function) {
  Instruction* x = function.operand(0);
  const bool is_inexact = IsFloat(x->type()) || IsComplex(x->type());
  if (!is_inexact || !Compatible(x->shape(), function.shape())) {
    return ErrorAt(function.location(),
                   "{} takes a floating-point or complex array and gives one like it, but '{}' is "
                   "{} and the result is written as {}",
                   function.Is(kLog) ? "log2" : "exp2", x->name(), x->shape(), function.shape());
  }
  const absl::StatusOr<ElementType> type = TypeForAccuracy(function, kMathUlps);
  if (!type.ok()) return Locate(type.status(), function.location());
  Builder b(&computation, &function);
  Instruction* y = function.Is(kLog) ? Log2(b, x) : Exp2(b, b.Convert(x, *type));
  auto result =
      std::make_unique<Instruction>(kConvert, function.shape(), Operands{y}, function.attributes());
  result->Erase(attr::kResultAccuracy);
  result->mutable_control_predecessors() = function.control_predecessors();
  result->set_location(function.location());
  return result;
}

}  // namespace hlocc
