// Which formula each math function has, and what they all share.
#include "targets/codegen/arithmetic/math_coefficients.h"
#include "targets/codegen/arithmetic/math_formulas.h"

namespace hlocc::lanes {
namespace {

using enum Opcode;

// A longer polynomial is two, of its even and its odd terms, which wait half as long.
constexpr size_t kMaxTermsInChain = 10;

// Horner's rule, on every `stride`th coefficient.
Lanes Horner(Lanes x, Table coefficients, size_t stride) {
  size_t i = (coefficients.size() - 1) / stride * stride - stride;
  Lanes sum = MulAdd(x, coefficients[i + stride], coefficients[i]);
  for (; i > 0; i -= stride) sum = MulAdd(sum, x, coefficients[i - stride]);
  return sum;
}

struct UnaryFunction {
  Opcode opcode;
  Lanes (*formula)(Lanes);
  int max_inline_bits = 0;  // Of the types for which it is short enough to stand in a loop.
};

constexpr UnaryFunction kUnaryFunctions[] = {
    {kExponential, Exp, 64}, {kExponentialMinusOne, ExpMinusOne, 64},
    {kTanh, Tanh, 64},       {kLogistic, Logistic, 64},
    {kLog, Log, 64},         {kLogPlusOne, LogPlusOne, 64},
    {kErf, Erf, 32},         {kSine, Sine},
    {kCosine, Cosine},       {kTan, Tangent},
    {kAsin, Asin},           {kAcos, Acos},
    {kSinh, Sinh},           {kCosh, Cosh},
    {kAsinh, Asinh},         {kAcosh, Acosh},
    {kAtanh, Atanh},         {kCbrt, Cbrt},
};

}  // namespace

const MathFormat& MathFormatOf(Lanes x) {
  namespace c = coefficients;
  static const MathFormat kSingle = {23,
                                     127,
                                     c::kExpF32,
                                     c::kLogF32,
                                     c::kSineF32,
                                     c::kCosineF32,
                                     c::kTangentF32,
                                     c::kArcsineF32,
                                     c::kArctangentF32,
                                     c::kLn2F32,
                                     c::kPiF32,
                                     c::kShortPiF32,
                                     120,
                                     18,
                                     0x1p17,
                                     0x1p12};
  static const MathFormat kDouble = {52,
                                     1023,
                                     c::kExpF64,
                                     c::kLogF64,
                                     c::kSineF64,
                                     c::kCosineF64,
                                     c::kTangentF64,
                                     c::kArcsineF64,
                                     c::kArctangentF64,
                                     c::kLn2F64,
                                     c::kPiF64,
                                     c::kShortPiF64,
                                     800,
                                     40,
                                     0x1p30,
                                     0x1p20};
  return x.bits() == 32 ? kSingle : kDouble;
}

Lanes Polynomial(Lanes x, Table coefficients) {
  if (coefficients.size() <= kMaxTermsInChain) return Horner(x, coefficients, 1);
  const Lanes square = x * x;
  const Lanes odd = Horner(square, coefficients.subspan(1), 2);
  const Lanes even = Horner(square, coefficients.subspan(2), 2);
  return MulAdd(MulAdd(even, x, odd), x, coefficients[0]);
}

Lanes SubtractMultiple(Lanes x, Lanes n, Table pieces) {
  for (double piece : pieces) x = MulAdd(n, -piece, x);
  return x;
}

Lanes EmitMathFunction(Opcode opcode, std::span<const Lanes> x) {
  auto binary = [&](Lanes (*formula)(Lanes, Lanes)) {
    return Outline(OpName(opcode), x,
                   [&](std::span<const Lanes> v) { return formula(v[0], v[1]); });
  };
  if (opcode == kSqrt) return Sqrt(x[0]);
  if (opcode == kRsqrt) return 1 / Sqrt(x[0]);
  if (opcode == kPower) return binary(Power);
  if (opcode == kAtan2) return binary(Atan2);
  if (opcode == kRemainder) return x[0].has_fma() ? binary(Remainder) : MapLibm("fmod", x);
  const auto* function = std::ranges::find(kUnaryFunctions, opcode, &UnaryFunction::opcode);
  HLOCC_CHECK(function != std::end(kUnaryFunctions));
  // Scalar uses come by the hundred in unrolled code, where a call costs less than its compilation.
  if (x[0].count() > 1 && !x[0].context().options.wants_small_code &&
      x[0].bits() <= function->max_inline_bits)
    return function->formula(x[0]);
  return Outline(OpName(opcode), x,
                 [&](std::span<const Lanes> v) { return function->formula(v[0]); });
}

}  // namespace hlocc::lanes
