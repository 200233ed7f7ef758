// Exponentials, logarithms, and the functions that are made of them.
#include <numbers>
#include <optional>

#include "targets/codegen/arithmetic/math_coefficients.h"
#include "targets/codegen/arithmetic/math_formulas.h"

namespace hlocc::lanes {
namespace {

using std::numbers::ln2;

// Past these, in either format, x^2 vanishes beside 1, and 1 beside x.
constexpr double kTiny = 0x1p-60;
constexpr double kHuge = 0x1p60;

// A number in twice the precision: `low` is what rounding it to `high` leaves.
struct Doubled {
  Lanes high;
  Lanes low;
};

// For an `x` that is zero, or no smaller than `y`.
Doubled ExactSum(Lanes x, Lanes y) {
  const Lanes sum = x + y;
  return {sum, y - (sum - x)};
}

Doubled ExactProduct(Lanes x, Lanes y) {
  const Lanes product = x * y;
  if (x.fuses()) return {product, MulAdd(x, y, -product)};
  const int low_bits = MathFormatOf(x).mantissa_bits / 2 + 1;
  auto head = [&](Lanes v) { return FromBits(Bits(v) & -(int64_t{1} << low_bits)); };
  const Lanes a = head(x), b = head(y);
  const Lanes c = x - a, d = y - b;
  Lanes error = a * b - product;
  error = error + a * d;
  error = error + c * b;
  return {product, error + c * d};
}

// x = n log(2) + r.
struct ExpReduction {
  Lanes biased_n;  // n + bias in the low bits of an integer.
  Lanes r;
};

ExpReduction ReduceExp(Lanes x, int64_t bias, Table pieces) {
  const double rounder = MathFormatOf(x).rounder() + static_cast<double>(bias);
  const Lanes rounded = MulAdd(x, std::numbers::log2e, rounder);
  const Lanes r = SubtractMultiple(x, rounded - rounder, pieces);
  return {Bits(rounded), r};
}

Lanes ExpOfRemainderMinusOne(Lanes r) {
  const Lanes tail = Polynomial(r, MathFormatOf(r).exp);
  return MulAdd(tail, r * r, r);
}

// y 2^n, for an n with twice the bias. 2^n may be out of range where the result is not, so it is
// applied in two halves.
Lanes Scale(Lanes y, Lanes biased_n) {
  const int shift = MathFormatOf(y).mantissa_bits;
  const Lanes half = ShiftRightLogical(biased_n, 1) << shift;
  const Lanes scaled = y * FromBits(half);
  return scaled * FromBits((biased_n << shift) - half);
}

Lanes ExpInRange(Lanes x) {
  const MathFormat& p = MathFormatOf(x);
  const auto [n, r] = ReduceExp(x, 2 * p.bias, p.ln2);
  return Scale(MulAdd(MulAdd(Polynomial(r, p.exp), r, 1), r, 1), n);
}

Lanes ClampExponent(Lanes x) {
  const double limit = MathFormatOf(x).exp_limit;
  return AtMost(AtLeast(x, -limit), limit);
}

// All but the last rounding err by well under half a unit, so a power that the type can hold, such
// as 10^3, comes out exactly.
Lanes PreciseExp(Doubled x) {
  const MathFormat& p = MathFormatOf(x.high);
  const Lanes high = ClampExponent(x.high);
  const Lanes low = Select(Abs(x.high) < p.exp_limit, x.low, 0);
  const Lanes rounder = Term(p.rounder() + 2 * static_cast<double>(p.bias)).Like(high);
  const Lanes rounded = MulAdd(high, std::numbers::log2e, rounder);
  const Lanes n = rounded - rounder;
  const Lanes exact = MulAdd(n, -p.ln2[0], high);
  const auto [r, r_low] = ExactSum(exact, MulAdd(n, -p.ln2[1], low));
  const auto [sum, sum_low] = ExactSum(Term(1).Like(r), r);
  const Lanes small = MulAdd(r_low, sum, sum_low);
  const Lanes tail = Polynomial(r, p.exp);
  return Scale(sum + MulAdd(tail, r * r, small), Bits(rounded));
}

// (exp(x) - 1) / 2^halvings = s expm1(r) + s - 1 / 2^halvings, with s = 2^(n - halvings). It is
// finite, and scaling it back overflows just when the true value does.
Lanes HalvedExpMinusOne(Lanes x, int halvings) {
  const MathFormat& p = MathFormatOf(x);
  const double overflow = (static_cast<double>(p.bias + halvings) + 0.25) * ln2;
  const auto [n, r] = ReduceExp(AtMost(x, overflow), p.bias - halvings, p.ln2);
  const Lanes s = FromBits(n << p.mantissa_bits);
  const Lanes tail = ExpOfRemainderMinusOne(r);
  return MulAdd(s, tail, s - std::ldexp(1.0, -halvings));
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

// Those of a positive number, where a denormal has an exponent field below zero.
Lanes NormalizedBits(Lanes x) {
  const MathFormat& p = MathFormatOf(x);
  const Lanes normalized =
      Bits(x * std::ldexp(1.0, p.mantissa_bits)) - (int64_t{p.mantissa_bits} << p.mantissa_bits);
  return Select(x < std::ldexp(1.0, 1 - static_cast<int>(p.bias)), normalized, Bits(x));
}

// log(x) = e log(2) + 2 s + 2 s^3 / 3 + s^5 P(s^2), to some ten bits more than the type has, for
// a positive finite number.
Doubled PreciseLog(Lanes x) {
  const Lanes bits = NormalizedBits(x);
  const auto [shifted_e, minus_e] = ReduceLog(bits);
  const Lanes f = FromBits(bits - shifted_e) - 1;
  const Doubled divisor = ExactSum(Term(2).Like(f), f);
  const Lanes inverse = 1 / divisor.high;
  const Lanes s = f * inverse;
  const Doubled back = ExactProduct(s, divisor.high);
  const Lanes s_low = MulAdd(-s, divisor.low, f - back.high - back.low) * inverse;

  const Doubled z = ExactProduct(s, s);
  const Doubled cube = ExactProduct(z.high, s);
  const bool is_single = x.bits() == 32;
  const Table terms = coefficients::kLogTailF64;
  const Lanes series = Polynomial(z.high, is_single ? terms.first(4) : terms) * z.high;
  const Doubled factor = ExactSum(Term(2.0 / 3).Like(s), series);
  const Doubled tail = ExactProduct(cube.high, factor.high);
  const double rest = is_single ? -0x1p-24 / 3 : 0x1p-53 / 3;  // Of 2 / 3.
  Lanes low = MulAdd(cube.high, factor.low + rest, tail.low);
  low = MulAdd(MulAdd(z.low, s, cube.low), factor.high, low);
  const Lanes slope = MulAdd(MulAdd(z.high, 2, 2), z.high, 2);
  low = MulAdd(s_low, slope, low);

  const Table pieces = MathFormatOf(x).ln2;
  const Doubled near = ExactSum(s + s, tail.high);
  const Doubled whole = ExactSum(minus_e * -pieces[0], near.high);
  low = low + near.low;
  return ExactSum(whole.high, MulAdd(minus_e, -pieces[1], low + whole.low));
}

// y log(x), for a positive finite x.
Doubled TimesLog(Lanes y, Lanes x) {
  if (x.bits() == 64 || !x.context().options.has_f64) {
    const Doubled log = PreciseLog(x);
    const Doubled product = ExactProduct(y, log.high);
    return {product.high, MulAdd(y, log.low, product.low)};
  }
  const Lanes log = LogOfBits(Bits(Resize(x, 64)), coefficients::kLogForPower);
  const Lanes product = log * Resize(y, 64);
  const Lanes high = Resize(product, 32);
  return {high, Resize(product - Resize(high, 64), 32)};
}

// log(2 x) for a huge x, and otherwise log(1 + small).
Lanes LogOfArea(Lanes x, Lanes small) {
  const Lanes is_huge = x > kHuge;
  const Lanes log = LogPlusOne(Select(is_huge, x, small));
  return Select(is_huge, log + ln2, log);
}

}  // namespace

Lanes Exp(Lanes x) { return ExpInRange(ClampExponent(x)); }

// Only underflow is left. The polynomial is scaled down exactly, and so 2^n is always in range.
Lanes ExpOfNonPositive(Lanes x) {
  constexpr int kHeadroom = 64;
  const MathFormat& p = MathFormatOf(x);
  const auto [n, r] = ReduceExp(AtLeast(x, -p.exp_limit), p.bias + kHeadroom, p.ln2);
  std::vector<double> scaled = {1, 1};
  scaled.insert(scaled.end(), p.exp.begin(), p.exp.end());
  for (double& coefficient : scaled) coefficient = std::ldexp(coefficient, -kHeadroom);
  return Polynomial(r, scaled) * FromBits(n << p.mantissa_bits);
}

Lanes ExpMinusOne(Lanes x) {
  const Lanes y = HalvedExpMinusOne(AtLeast(x, -MathFormatOf(x).saturation), 1) * 2;
  return Select(Abs(x) < kTiny, x, y);
}

// (e + e / (e + 1)) / 2 with e = expm1(|x|), in which nothing cancels.
Lanes Sinh(Lanes x) {
  const Lanes quarter = HalvedExpMinusOne(Abs(x), 2);
  const Lanes y = MulAdd(quarter, 2, quarter / MulAdd(quarter, 2, 0.5));
  return Select(Abs(x) < kTiny, x, CopySign(y, x));
}

Lanes Cosh(Lanes x) {
  const Lanes half = MulAdd(HalvedExpMinusOne(Abs(x), 2), 2, 0.5);
  return half + 0.25 / half;
}

// e / (e + 2) with e = expm1(2 |x|). Its slope falls so fast that log(2) needs only one piece.
Lanes Tanh(Lanes x) {
  const MathFormat& p = MathFormatOf(x);
  const Lanes size = AtMost(Abs(x), p.saturation / 2 + 1);
  const auto [n, r] = ReduceExp(size + size, p.bias, {{ln2}});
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

Lanes Log(Lanes x) {
  return WithLogLimits(x, 0, LogOfBits(NormalizedBits(x), MathFormatOf(x).log));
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

Lanes Asinh(Lanes x) {
  const Lanes size = Abs(x), square = x * x;
  return CopySign(LogOfArea(size, size + square / (Sqrt(square + 1) + 1)), x);
}

Lanes Acosh(Lanes x) {
  const Lanes t = x - 1;
  const Lanes y = LogOfArea(x, t + Sqrt(MulAdd(t, t, t + t)));
  return Select(x < 1, NAN, y);
}

Lanes Atanh(Lanes x) {
  const Lanes size = Abs(x);
  const Lanes twice = size + size;
  const Lanes ratio = size / (1 - size);
  const Lanes y = LogPlusOne(MulAdd(twice, ratio, twice)) * 0.5;
  return Select(size > 1, NAN, Select(size < kTiny, x, CopySign(y, x)));
}

Lanes Erf(Lanes x) {
  if (x.bits() == 32) {
    // y / sqrt(1 + y^2) cannot pass 1, and damps the errors of y as it nears 1.
    x = AtMost(AtLeast(x, -4.5), 4.5);
    const Lanes y = MulAdd(Polynomial(x * x, coefficients::kErfF32), x, x);
    return y / Sqrt(MulAdd(y, y, 1));
  }
  const Lanes size = AtMost(Abs(x), 6);
  const Lanes near = MulAdd(Polynomial(size * size, coefficients::kErfF64), size, size);
  const Lanes far = 1 - ExpInRange(Polynomial(size - 1, coefficients::kLogErfcF64));
  return CopySign(Select(size < 1, near, far), x);
}

// One step of Newton's method mends what the logarithm loses.
Lanes Cbrt(Lanes x) {
  const Lanes size = Abs(x);
  const Lanes y = ExpInRange(LogOfBits(NormalizedBits(size), MathFormatOf(x).log) * (1.0 / 3));
  const Lanes root = MulAdd(size / (y * y) - y, 1.0 / 3, y);
  return Select((size > 0) & (size < HUGE_VAL), CopySign(root, x), x);
}

Lanes Power(Lanes x, Lanes y) {
  const Lanes size = Abs(x);
  Doubled exponent = TimesLog(y, size);
  const Lanes ordinary = (size > 0) & (size < HUGE_VAL);
  exponent.high = Select(ordinary, exponent.high, Select(Equal(size, 0), -HUGE_VAL, size) * y);
  exponent.low = Select(ordinary, exponent.low, 0);
  Lanes result = PreciseExp(exponent);

  auto is_integer = [](Lanes v) { return Equal(Intrinsic(llvm::Intrinsic::floor, {v}), v); };
  const Lanes whole = is_integer(y);
  const Lanes unit = Equal(x, 1) | (Equal(size, 1) & whole);
  result = Select(unit | Equal(y, 0), 1, result);
  result = Select(Equal(y, 1), size, result);
  result = Select(whole & ~is_integer(y * 0.5), CopySign(result, x), result);
  return Select(ordinary & (x < 0) & ~whole, NAN, result);
}

}  // namespace hlocc::lanes
