// Math functions on complex numbers, as formulas with no branches on the real functions. Branch
// cuts and limits are those of C's Annex G; the inverse functions follow Kahan's "Branch Cuts for
// Complex Elementary Functions". All but the exponential work in double precision, unless
// the options say otherwise.
#include <numbers>

#include "targets/codegen/arithmetic/elementwise_ops.h"

namespace hlocc::lanes {
namespace {

using enum Opcode;
using std::numbers::ln2;
constexpr double kHalfPi = std::numbers::pi / 2;

Lanes Math(Opcode opcode, Lanes x) { return EmitMathFunction(opcode, {{x}}); }
Lanes Angle(Lanes y, Lanes x) { return EmitMathFunction(kAtan2, {{y, x}}); }
Lanes IsFinite(Lanes x) { return Abs(x) < HUGE_VAL; }
Lanes Magnitude(Lanes z) { return EmitComplexOp(kAbs, {{z}}); }
Lanes Multiply(Lanes z, Lanes w) { return EmitComplexOp(kMultiply, {{z, w}}); }
Lanes Quotient(Lanes z, Lanes w) { return EmitComplexOp(kDivide, {{z, w}}); }
Lanes FromReal(double value, Lanes like) {
  return MakeComplex(Term(value).Like(Real(like)), Term(0).Like(Real(like)));
}
// f(z) = Swap(g(Swap(z))) turns sinh into sin, tanh into tan and asin into asinh.
Lanes Swap(Lanes z) {
  const Lanes real = Real(z);
  return MakeComplex(Imag(z), real);
}

double TwoTo(int exponent) { return std::ldexp(1.0, exponent); }

// exp(a) is applied in two halves, since it may overflow where its product with a sine does not.
Lanes Exp(std::span<const Lanes> z) {
  const Lanes a = Real(z[0]), b = Imag(z[0]);
  const Lanes whole = Math(kExponential, a);
  const Lanes half = Math(kExponential, a * 0.5);
  auto scale = [&](Lanes x) { return Select(IsInfinite(whole), x * half * half, x * whole); };
  // At an infinite real part the angle may be undefined, and the limit is still zero or infinite.
  const Lanes no_angle = ~IsFinite(b) & IsInfinite(a);
  const Lanes real = Select(no_angle, whole, scale(Math(kCosine, b)));
  const Lanes imag = Select(no_angle & (a < 0), 0, scale(Math(kSine, b)));
  return MakeComplex(real, Select(Equal(b, 0), b, imag));
}

Lanes Exponential(Lanes z) { return Outline("exponential", {{z}}, Exp); }

// The larger part is sqrt((|x| + |z|) / 2), in which nothing cancels.
Lanes SquareRoot(Lanes operand) {
  return Outline("square_root", {{operand}}, [](std::span<const Lanes> z) {
    const Lanes x = Real(z[0]), y = Imag(z[0]);
    const Lanes scaled = ScaleIntoRange(z[0]);
    const Lanes size = Magnitude(scaled);
    const Lanes root = Sqrt((Abs(Real(scaled)) + size) * 0.5);
    const Lanes larger = root * ByRange(z[0], 2, TwoTo(-RangeOf(z[0]).lift / 2), 1);
    const Lanes smaller = Select(IsZero(z[0]), 0, Abs(y) / (larger * 2));
    const Lanes real = Select(IsInfinite(y), HUGE_VAL, Select(x < 0, smaller, larger));
    return MakeComplex(real, Select(IsInfinite(y), y, CopySign(Select(x < 0, larger, smaller), y)));
  });
}

// Near the unit circle, |z|^2 - 1 is formed without the one.
Lanes LogMagnitude(Lanes z) {
  const Lanes x = Abs(Real(z)), y = Abs(Imag(z));
  const Lanes larger = Select(x < y, y, x), smaller = Select(x < y, x, y);
  const Lanes near = Math(kLogPlusOne, (larger - 1) * (larger + 1) + smaller * smaller) * 0.5;
  const Lanes far = Math(kLog, Magnitude(ScaleIntoRange(z)));
  return Select((larger > 0.5) & (larger < 2), near,
                far + ByRange(z, 2 * ln2, -RangeOf(z).lift * ln2, 0));
}

Lanes Logarithm(Lanes operand) {
  return Outline("logarithm", {{operand}}, [](std::span<const Lanes> z) {
    const Lanes real = LogMagnitude(z[0]);
    return MakeComplex(real, Angle(Imag(z[0]), Real(z[0])));
  });
}

// sinh(x) and cosh(x) as multiples of `factor`, so that their products overflow no sooner than due.
struct Hyperbolic {
  explicit Hyperbolic(Lanes x)
      : is_large(Abs(x) > kSaturation),
        factor(Select(is_large, Math(kExponential, Abs(x) * 0.5), 1)),
        sinh(factor * 0.5),
        cosh(sinh) {
    const Lanes e = Math(kExponentialMinusOne, Abs(x));
    sinh = CopySign(Select(is_large, sinh, (e + e / (e + 1)) * 0.5), x);
    cosh = Select(is_large, cosh, (e + 1 + 1 / (e + 1)) * 0.5);
  }

  static constexpr double kSaturation = 22;  // exp(-2 x) vanishes beside 1.
  Lanes is_large, factor, sinh, cosh;
};

// sinh(x) cos(y) + i cosh(x) sin(y), or the same with sinh and cosh exchanged. A zero factor wins
// over an infinite or undefined one.
Lanes SinhOrCosh(Lanes z, bool is_cosh) {
  const Lanes x = Real(z), y = Imag(z);
  const Hyperbolic h(x);
  const Lanes first = is_cosh ? h.cosh : h.sinh, second = is_cosh ? h.sinh : h.cosh;
  Lanes real = first * Math(kCosine, y) * h.factor;
  Lanes imag = second * Math(kSine, y) * h.factor;
  const Lanes no_angle = ~IsFinite(y);
  real = Select(no_angle & IsInfinite(x), HUGE_VAL, real);
  real = Select(no_angle & Equal(first, 0), first, real);
  imag = Select(no_angle & Equal(second, 0), 0, imag);
  const Lanes on_axis = Select(IsNan(x), y, y * CopySign(1, second));
  return MakeComplex(real, Select(Equal(y, 0), on_axis, imag));
}

// (sinh(x) cosh(x) + i sin(y) cos(y)) / (sinh(x)^2 + cos(y)^2).
Lanes Tanh(Lanes z) {
  const Lanes x = Real(z), y = Imag(z);
  const Hyperbolic h(x);
  const Lanes cosine = Math(kCosine, y);
  const Lanes turn = Math(kSine, y) * cosine;
  const Lanes denominator = h.sinh * h.sinh + cosine * cosine;
  const Lanes saturated = h.is_large & (IsFinite(y) | IsInfinite(x));
  const Lanes real = Select(saturated, CopySign(1, x), h.sinh * h.cosh / denominator);
  const Lanes decay = Math(kExponential, Abs(x) * -2) * 4;
  const Lanes limit = Select(IsFinite(y), turn * decay, CopySign(0, y));
  const Lanes imag = Select(saturated, limit, turn / denominator);
  const Lanes on_axis = Select(Equal(x, 0), x, real);
  return MakeComplex(on_axis, Select(Equal(y, 0), y, imag));
}

// Both come from sqrt(1 - z) and sqrt(1 + z), and far from the origin from log(2 z).
Lanes AsinOrAcos(Lanes z, bool is_acos) {
  const Lanes x = Real(z), y = Imag(z);
  const Lanes negated = -y;
  const Lanes below = SquareRoot(MakeComplex(1 - x, negated));
  const Lanes above = SquareRoot(MakeComplex(x + 1, y));
  const Lanes p = Real(below), q = Abs(Imag(below)), r = Real(above), s = Abs(Imag(above));
  const Lanes is_far = Magnitude(z) > 0x1p30;
  const Lanes cross = p * s;
  const Lanes near = Math(kAsinh, cross + q * r);
  const Lanes height = CopySign(Select(is_far, LogMagnitude(z) + ln2, near), y);
  if (is_acos) {
    const Lanes rise = Select(is_far, Abs(y), p);
    const Lanes angle = Angle(rise, Select(is_far, x, r));
    const Lanes real = Select(Equal(x, 0), kHalfPi, Select(is_far, angle, angle * 2));
    return MakeComplex(real, -height);
  }
  const Lanes along = p * r;
  const Lanes run = along + q * s;
  const Lanes angle = Angle(x, Select(is_far, Abs(y), run));
  return MakeComplex(Select(Equal(x, 0), x, angle), height);
}

// log((1 + z) / (1 - z)) / 2, which far from the origin is 1 / z and a quarter turn.
Lanes Atanh(Lanes z) {
  const Lanes x = Abs(Real(z)), y = Imag(z);
  const Lanes size = Magnitude(z);
  const double far = TwoTo(RangeOf(z).far);
  const Lanes gap = 1 - x;
  const Lanes square = y * y;
  const Lanes distance = gap * gap + square;
  Lanes real = Math(kLogPlusOne, x * 4 / distance) * 0.25;
  const Lanes at_pole = (ln2 - Math(kLog, Abs(y))) * 0.5;  // Where the square underflows.
  real = Select(Equal(gap, 0) & (square < 1 / (far * far)), at_pole, real);
  real = Select(size > far, x / size / size, real);
  real = Select(IsInfinite(size) | Equal(x, 0), 0, real);
  const Lanes run = gap * (x + 1) - square;
  const Lanes imag = Angle(y * 2, run) * 0.5;
  const Lanes quarter = CopySign(kHalfPi, y);
  real = CopySign(real, Real(z));
  return MakeComplex(real, Select((size > far) & ~IsNan(y), quarter, imag));
}

// exp(a) cos(b) - 1 = expm1(a) cos(b) - 2 sin(b / 2)^2.
Lanes ExpMinusOne(Lanes z) {
  const Lanes a = Real(z), b = Imag(z);
  const Lanes e = Exponential(z);
  const Lanes sine = Math(kSine, b * 0.5);
  const Lanes small = Math(kExponentialMinusOne, a) * Math(kCosine, b) - sine * sine * 2;
  return MakeComplex(Select(Abs(a) < 1, small, Real(e) - 1), Imag(e));
}

// log |1 + z| = log1p(2 a + a^2 + b^2) / 2.
Lanes LogPlusOne(Lanes z) {
  const Lanes a = Real(z), b = Imag(z);
  const Lanes log = Logarithm(MakeComplex(a + 1, b));
  const Lanes small = Math(kLogPlusOne, a * (a + 2) + b * b) * 0.5;
  return MakeComplex(Select((Abs(a) < 0.5) & (Abs(b) < 1), small, Real(log)), Imag(log));
}

Lanes Power(Lanes z, Lanes w) {
  Lanes result = Exponential(Multiply(w, Logarithm(z)));
  const Lanes real_exponent = Equal(Imag(w), 0);
  const Lanes on_axis = real_exponent & Equal(Imag(z), 0) & (Real(z) >= 0);
  const Lanes real_power = EmitMathFunction(kPower, {{Abs(Real(z)), Real(w)}});
  result = SelectComplex(on_axis & ~(IsZero(z) & (Real(w) < 0)),
                         MakeComplex(real_power, Term(0).Like(real_power)), result);
  result = SelectComplex(IsZero(z) & (Real(w) > 0), FromReal(0, z), result);
  const Lanes is_one = Equal(Real(z), 1) & Equal(Imag(z), 0);
  return SelectComplex(IsZero(w) | is_one, FromReal(1, z), result);
}

// The power of two that takes the largest part of two numbers to where a few squares can just be
// added, or as near to that as a power of two can.
Lanes CommonScale(Lanes z, Lanes w) {
  auto larger = [](Lanes v) { return AtLeast(Abs(Real(v)), Abs(Imag(v))); };
  const Lanes size = AtLeast(larger(z), larger(w));
  const Lanes power = FromBits(Bits(size) & Bits(Term(HUGE_VAL).Like(size)));
  const double goal = TwoTo(RangeOf(z).extreme / 2);
  return Select(IsFinite(size), goal / AtLeast(power, 1 / goal), 1);
}

// A positive multiple of the real part of z / w, which is zero if that is, and seldom otherwise.
Lanes Alignment(Lanes z, Lanes w) {
  const Lanes s = CommonScale(z, z), t = CommonScale(w, w);
  const Lanes of_real = (Real(z) * s) * (Real(w) * t);
  return of_real + (Imag(z) * s) * (Imag(w) * t);
}

// -i log((x + i y) / sqrt(x^2 + y^2)). That is atan(y / x) and some half turns, which has more
// digits near zero, and shows the side of the branch cut at a half turn. On the cut the angle is
// positive, unless x + i y is real and its zero says otherwise.
Lanes Atan2(Lanes y, Lanes x) {
  const Lanes scale = CommonScale(y, x);
  const Lanes a = Real(x) * scale, b = Imag(x) * scale, c = Real(y) * scale, d = Imag(y) * scale;
  const Lanes turned = MakeComplex(a - d, b + c);
  const Lanes square = Multiply(turned, MakeComplex(a + d, b - c));
  // That product is accurate where x^2 and y^2 cancel, but loses the side of the root's branch cut.
  const Lanes ab = a * b, cd = c * d;
  const Lanes cancels = Abs(Real(square)) + Abs(Imag(square)) < Abs(ab) + Abs(cd);
  const Lanes along = Real(x) * Imag(x);
  const Lanes unscaled = along + Real(y) * Imag(y);
  const Lanes cross =
      Select((scale < 1) & IsFinite(unscaled), unscaled * scale * scale, ab + cd) * 2;
  const Lanes norm = SquareRoot(MakeComplex(Real(square), Select(cancels, Imag(square), cross)));
  const Lanes log = Logarithm(Quotient(turned, norm));
  const Lanes atan = Swap(Atanh(Swap(Quotient(y, x))));
  const Lanes alignment = Alignment(y, x);
  const Lanes on_cut = Select(Equal(Imag(turned), 0), Imag(log), 1);
  const Lanes side = Select(Equal(alignment, 0), on_cut, -alignment);
  const Lanes angle = Select(Abs(Imag(log)) > 3, CopySign(Imag(log), side), Imag(log));
  return SelectComplex(Abs(Real(log)) + Abs(angle) < 0.5, atan, MakeComplex(angle, -Real(log)));
}

// From whichever of exp(z) and exp(-z) cannot overflow.
Lanes Logistic(Lanes z) {
  const Lanes is_low = Real(z) < 0;
  const Lanes e = Exponential(MapParts(z, [&](Lanes x) { return Select(is_low, x, -x); }));
  const Lanes top = SelectComplex(is_low, e, FromReal(1, z));
  return Quotient(top, MakeComplex(Real(e) + 1, Imag(e)));
}

Lanes Function(Opcode opcode, std::span<const Lanes> operands) {
  const Lanes z = operands[0];
  switch (opcode) {
    case kSqrt:
      return SquareRoot(z);
    case kRsqrt:
      return Quotient(FromReal(1, z), SquareRoot(z));
    case kLog:
      return Logarithm(z);
    case kExponentialMinusOne:
      return ExpMinusOne(z);
    case kLogPlusOne:
      return LogPlusOne(z);
    case kPower:
      return Power(z, operands[1]);
    case kAtan2:
      return Atan2(z, operands[1]);
    case kLogistic:
      return Logistic(z);
    case kCbrt: {
      const Lanes size = Math(kCbrt, Magnitude(ScaleIntoRange(z))) *
                         ByRange(z, std::cbrt(4), std::cbrt(TwoTo(-RangeOf(z).lift)), 1);
      const Lanes angle = Angle(Imag(z), Real(z)) / 3;
      const Lanes real = size * Math(kCosine, angle);
      return MakeComplex(real, Select(Equal(angle, 0), angle, size * Math(kSine, angle)));
    }
    case kSinh:
    case kCosh:
      return SinhOrCosh(z, opcode == kCosh);
    case kSine:
      return Swap(SinhOrCosh(Swap(z), /*is_cosh=*/false));
    case kCosine:
      return SinhOrCosh(MakeComplex(-Imag(z), Real(z)), /*is_cosh=*/true);
    case kTanh:
      return Tanh(z);
    case kTan:
      return Swap(Tanh(Swap(z)));
    case kAsin:
    case kAcos:
      return AsinOrAcos(z, opcode == kAcos);
    case kAsinh:
      return Swap(AsinOrAcos(Swap(z), /*is_acos=*/false));
    case kAcosh: {
      const Lanes w = AsinOrAcos(z, /*is_acos=*/true);
      const Lanes real = Abs(Imag(w));
      const Lanes angle = CopySign(Real(w), Imag(z));
      return MakeComplex(real, Select(IsNan(Imag(z)), Real(w), angle));
    }
    case kAtanh:
      return Atanh(z);
    default:
      HLOCC_FAIL("{} is not defined on complex numbers", opcode);
  }
}

}  // namespace

Lanes EmitComplexFunction(Opcode opcode, std::span<const Lanes> z) {
  if (opcode == kExponential) return Exponential(z[0]);
  auto resized = [](Lanes w, int bits) {
    return MapParts(w, [&](Lanes part) { return Resize(part, bits); });
  };
  const int bits = Real(z[0]).bits();
  return Outline(OpName(opcode), z, [&](std::span<const Lanes> operands) {
    if (!z[0].context().options.widens_functions) return Function(opcode, operands);
    llvm::SmallVector<Lanes, 2> wide;
    for (Lanes w : operands) wide.push_back(resized(w, 64));
    return resized(Function(opcode, wide), bits);
  });
}

}  // namespace hlocc::lanes
