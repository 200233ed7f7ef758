// Math functions on floats and doubles, within 4 ULP; docs/numerics.md has the measurements.
//
// The common ones reduce their argument to a short interval and evaluate a polynomial there, with
// no branch and no table, so that one formula serves any number of lanes. Special operands mostly
// need no test of their own: a clamp lets NaN through, and a result overflows or underflows in its
// last multiplication. The other functions call libm for each lane.
#include <cmath>
#include <numbers>
#include <optional>

#include "targets/codegen/arithmetic/elementwise_ops.h"
#include "targets/codegen/arithmetic/math_coefficients.h"

namespace hlocc::lanes {
namespace {

using Table = std::span<const double>;

// What the formulas need to know about a float or a double.
struct MathFormat {
  int mantissa_bits;
  int64_t bias;
  Table exp, log, sine, ln2, pi, short_pi;
  double exp_limit;   // Beyond it, exp is zero or infinite.
  double saturation;  // exp(-saturation) vanishes beside 1.
  // Up to these, `pi` and `short_pi` reduce an angle accurately.
  double angle_limit, short_angle_limit;

  // Adding it rounds a small number to an integer, and leaves that in the low bits.
  double rounder() const { return std::ldexp(1.5, mantissa_bits); }
};

const MathFormat& MathFormatOf(Lanes x) {
  namespace c = coefficients;
  static const MathFormat kSingle = {23,          127,        c::kExpF32, c::kLogF32,
                                     c::kSineF32, c::kLn2F32, c::kPiF32,  c::kShortPiF32,
                                     120,         18,         0x1p17,     0x1p12};
  static const MathFormat kDouble = {52,          1023,       c::kExpF64, c::kLogF64,
                                     c::kSineF64, c::kLn2F64, c::kPiF64,  c::kShortPiF64,
                                     800,         40,         0x1p30,     0x1p20};
  return x.bits() == 32 ? kSingle : kDouble;
}

Lanes SignBit(Lanes x) { return Bits(x) & uint64_t{1} << (x.bits() - 1); }

// Horner's rule. There are at least two coefficients, lowest first.
Lanes Polynomial(Lanes x, Table coefficients) {
  const size_t last = coefficients.size() - 1;
  Lanes sum = MulAdd(x, coefficients[last], coefficients[last - 1]);
  for (size_t i = last - 1; i-- > 0;) sum = MulAdd(sum, x, coefficients[i]);
  return sum;
}

// x - n * the sum of the pieces.
Lanes SubtractMultiple(Lanes x, Lanes n, Table pieces) {
  for (double piece : pieces) x = MulAdd(n, -piece, x);
  return x;
}

// x = n log(2) + r.
struct ExpReduction {
  Lanes biased_n;  // n + bias in the low bits of an integer.
  Lanes r;
};

ExpReduction ReduceExp(Lanes x, int64_t bias, Table ln2) {
  const double rounder = MathFormatOf(x).rounder() + static_cast<double>(bias);
  const Lanes rounded = MulAdd(x, std::numbers::log2e, rounder);
  const Lanes r = SubtractMultiple(x, rounded - rounder, ln2);
  return {Bits(rounded), r};
}

Lanes ExpOfRemainderMinusOne(Lanes r) {
  const Lanes tail = Polynomial(r, MathFormatOf(r).exp);
  return MulAdd(tail, r * r, r);
}

// exp(x + low), for x within the limit and a tiny `low`.
Lanes ExpInRange(Lanes x, std::optional<Lanes> low = std::nullopt) {
  const MathFormat& p = MathFormatOf(x);
  auto [n, r] = ReduceExp(x, 2 * p.bias, p.ln2);
  if (low) r = r + *low;
  const Lanes y = MulAdd(MulAdd(Polynomial(r, p.exp), r, 1), r, 1);
  // 2^n may be out of range where the result is not, so it is applied in two halves.
  const Lanes half = ShiftRightLogical(n, 1) << p.mantissa_bits;
  const Lanes scaled = y * FromBits(half);
  return scaled * FromBits((n << p.mantissa_bits) - half);
}

Lanes ClampExponent(Lanes x) {
  const double limit = MathFormatOf(x).exp_limit;
  return AtMost(AtLeast(x, -limit), limit);
}

Lanes Exp(Lanes x) { return ExpInRange(ClampExponent(x)); }

// 2 (s expm1(r) + s - 1/2) with s = 2^(n - 1), which stays finite for as long as the result does.
Lanes ExpMinusOne(Lanes x) {
  const MathFormat& p = MathFormatOf(x);
  const double overflow = (static_cast<double>(p.bias) + 1.25) * std::numbers::ln2;
  const auto [n, r] = ReduceExp(AtMost(AtLeast(x, -p.saturation), overflow), p.bias - 1, p.ln2);
  const Lanes s = FromBits(n << p.mantissa_bits);
  const Lanes tail = ExpOfRemainderMinusOne(r);
  const Lanes y = MulAdd(s, tail, s - 0.5) * 2;
  return Select(Abs(x) < 0x1p-60, x, y);
}

// e / (e + 2) with e = expm1(2 |x|). Its slope falls so fast that log(2) needs only one piece.
Lanes Tanh(Lanes x) {
  const MathFormat& p = MathFormatOf(x);
  const Lanes size = AtMost(Abs(x), p.saturation / 2 + 1);
  const auto [n, r] = ReduceExp(size + size, p.bias, {{std::numbers::ln2}});
  const Lanes s = FromBits(n << p.mantissa_bits);
  const Lanes tail = ExpOfRemainderMinusOne(r);
  const Lanes e = MulAdd(s, tail, s - 1);
  return FromBits(Bits(e / (e + 2)) | SignBit(x));
}

Lanes Logistic(Lanes x) {
  const Lanes e = ExpInRange(AtLeast(-Abs(x), -MathFormatOf(x).exp_limit));
  const Lanes numerator = Select(x < 0, e, 1);
  return numerator / (e + 1);
}

// The bits of a positive number are those of 2^e m, with m near 1: in [sqrt(1/2), sqrt(2)).
struct LogReduction {
  Lanes shifted_e;  // In the place of the exponent field.
  Lanes minus_e;
};

LogReduction ReduceLog(Lanes bits) {
  const MathFormat& p = MathFormatOf(bits);
  const Lanes offset = bits - Bits(Term(std::numbers::sqrt2 / 2).Like(FromBits(bits)));
  const Lanes shifted_e = offset & -(int64_t{1} << p.mantissa_bits);
  // Few vector units convert 64-bit integers, so e is put into the low bits of a known float.
  const int64_t headroom = p.bias + 64;
  const Lanes rounder = Term(p.rounder()).Like(FromBits(bits));
  const Lanes biased_e = ShiftRightLogical(offset + (headroom << p.mantissa_bits), p.mantissa_bits);
  return {shifted_e, rounder + headroom - FromBits(biased_e | Bits(rounder))};
}

// log(2^e (1 + f)). With s = f / (2 + f), log(1 + f) = 2 s + s^3 P(s^2), and 2 s = f - s f.
Lanes LogOfParts(Lanes minus_e, Lanes f, Table coefficients) {
  const Lanes s = f / (f + 2);
  const Lanes z = s * s;
  const Lanes polynomial = Polynomial(z, coefficients);
  const Lanes tail = MulAdd(-z, polynomial, f);
  return MulAdd(minus_e, -std::numbers::ln2, MulAdd(-s, tail, f));
}

// For the bits of a positive finite number. The exponent field may have gone below zero.
Lanes LogOfBits(Lanes bits, Table coefficients) {
  const auto [shifted_e, minus_e] = ReduceLog(bits);
  return LogOfParts(minus_e, FromBits(bits - shifted_e) - 1, coefficients);
}

// `y` if x is above the pole and finite, and otherwise what a logarithm gives there.
Lanes WithLogLimits(Lanes x, double pole, Lanes y) {
  y = Select(x < HUGE_VAL, y, x);
  y = Select(Equal(x, pole), -HUGE_VAL, y);
  return Select(x < pole, NAN, y);
}

Lanes Log(Lanes x) {
  const MathFormat& p = MathFormatOf(x);
  const Lanes normalized =
      Bits(x * std::ldexp(1.0, p.mantissa_bits)) - (int64_t{p.mantissa_bits} << p.mantissa_bits);
  const Lanes bits = Select(x < std::ldexp(1.0, 1 - static_cast<int>(p.bias)), normalized, Bits(x));
  return WithLogLimits(x, 0, LogOfBits(bits, p.log));
}

// 1 + x is rounded, so it gives only e. Then f = 2^-e x - (1 - 2^-e) loses nothing.
Lanes LogPlusOne(Lanes x) {
  const MathFormat& p = MathFormatOf(x);
  const auto [shifted_e, minus_e] = ReduceLog(Bits(x + 1));
  const Lanes twice_scale = FromBits(((p.bias + 1) << p.mantissa_bits) - shifted_e);
  const Lanes offset = MulAdd(twice_scale, -0.5, 1);
  const Lanes f = FromBits(Bits(x) - shifted_e) - offset;
  return WithLogLimits(x, -1, LogOfParts(minus_e, f, p.log));
}

// y / sqrt(1 + y^2) cannot pass 1, and damps the errors of y as it nears 1. For floats.
Lanes Erf(Lanes x) {
  x = AtMost(AtLeast(x, -4.5), 4.5);
  const Lanes y = MulAdd(Polynomial(x * x, coefficients::kErfF32), x, x);
  return y / Sqrt(MulAdd(y, y, 1));
}

// exp(y log |x|), with the product in double precision. For floats.
Lanes Power(Lanes x, Lanes y) {
  const Lanes size = Abs(x);
  const Lanes log = LogOfBits(Bits(Resize(size, 64)), coefficients::kLogForPower);
  const Lanes product = log * Resize(y, 64);
  Lanes high = Resize(product, 32);
  Lanes low = Resize(product - Resize(high, 64), 32);
  const Lanes ordinary = (size > 0) & (size < HUGE_VAL);
  high = Select(ordinary, high, Select(Equal(size, 0), -HUGE_VAL, size) * y);
  low = Select(Abs(high) < MathFormatOf(x).exp_limit, low, 0);
  Lanes result = ExpInRange(ClampExponent(high), low);

  auto is_integer = [](Lanes v) { return Equal(Intrinsic(llvm::Intrinsic::floor, {v}), v); };
  const Lanes whole = is_integer(y);
  const Lanes unit = Equal(x, 1) | (Equal(size, 1) & whole);
  result = Select(unit | Equal(y, 0), 1, result);
  result = Select(Equal(y, 1), size, result);
  result = Select(whole & ~is_integer(y * 0.5), CopySign(result, x), result);
  return Select(ordinary & (x < 0) & ~whole, NAN, result);
}

// With n the multiple of pi nearest to x, sin(x) = (-1)^n sin(x - n pi). The cosine is the same
// about the odd multiples of pi / 2. Only the lanes with huge angles take libm's value.
Lanes Sinusoid(Lanes x, bool is_cosine) {
  const MathFormat& p = MathFormatOf(x);
  const bool fuses = x.context().fuses();
  const Lanes size = Abs(x);
  const Lanes rounded = is_cosine ? MulAdd(size, std::numbers::inv_pi, 0.5) + p.rounder()
                                  : MulAdd(size, std::numbers::inv_pi, p.rounder());
  const Lanes n = is_cosine ? rounded - p.rounder() - 0.5 : rounded - p.rounder();
  const Lanes r = SubtractMultiple(size, n, fuses ? p.pi : p.short_pi);
  const Lanes z = r * r;
  const Lanes tail = Polynomial(z, p.sine);
  Lanes y = MulAdd(tail, z * r, r);
  y = AtLeast(AtMost(y, 1), -1);
  Lanes sign = Bits(rounded) << (x.bits() - 1);
  if (!is_cosine) sign = sign ^ SignBit(x);
  y = FromBits(Bits(y) ^ sign);

  llvm::IRBuilder<>& b = x.b();
  const Lanes huge = size > (fuses ? p.angle_limit : p.short_angle_limit);
  llvm::Function* function = b.GetInsertBlock()->getParent();
  auto* usual = llvm::BasicBlock::Create(b.getContext(), "usual", function);
  auto* rare = llvm::BasicBlock::Create(b.getContext(), "huge", function);
  b.CreateCondBr(x.count() == 1 ? huge.value() : b.CreateOrReduce(huge.value()), rare, usual);
  b.SetInsertPoint(usual);
  b.CreateRet(y.value());
  b.SetInsertPoint(rare);
  return Select(huge, MapLibm(is_cosine ? "cos" : "sin", {{x}}), y);
}

}  // namespace

Lanes EmitMathFunction(Opcode opcode, std::span<const Lanes> x) {
  auto outlined = [&](Formula formula) { return Outline(OpName(opcode), x, formula); };
  // Scalar uses come by the hundred in unrolled code, where a call costs less than its compilation.
  auto short_formula = [&](Lanes (*formula)(Lanes)) {
    if (x[0].count() > 1) return formula(x[0]);
    return outlined([&](std::span<const Lanes> v) { return formula(v[0]); });
  };
  const bool single = x[0].bits() == 32;
  switch (opcode) {
    case Opcode::kSqrt:
      return Sqrt(x[0]);
    case Opcode::kRsqrt:
      return 1 / Sqrt(x[0]);
    case Opcode::kExponential:
      return short_formula(Exp);
    case Opcode::kExponentialMinusOne:
      return short_formula(ExpMinusOne);
    case Opcode::kTanh:
      return short_formula(Tanh);
    case Opcode::kLogistic:
      return short_formula(Logistic);
    case Opcode::kLog:
      return short_formula(Log);
    case Opcode::kLogPlusOne:
      return short_formula(LogPlusOne);
    case Opcode::kSine:
    case Opcode::kCosine:
      return outlined(
          [&](std::span<const Lanes> v) { return Sinusoid(v[0], opcode == Opcode::kCosine); });
    case Opcode::kErf:
      if (single) return short_formula(Erf);
      break;
    case Opcode::kPower:
      if (single) return outlined([](std::span<const Lanes> v) { return Power(v[0], v[1]); });
      break;
    default:
      HLOCC_CHECK(HasTrait(opcode, kMathFunction));
  }
  return MapLibm(opcode == Opcode::kPower ? "pow" : OpName(opcode), x);
}

}  // namespace hlocc::lanes
