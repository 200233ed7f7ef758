// Math functions on floats and doubles, within 4 ULP; docs/numerics.md has the measurements.
//
// Each reduces its argument to a short interval and evaluates a polynomial there, with no table, so
// that one formula serves any number of lanes. Special operands mostly need no test of their own: a
// clamp lets NaN through, and a result overflows or underflows in its last multiplication.
#pragma once

#include "targets/codegen/arithmetic/elementwise_ops.h"

namespace hlocc::lanes {

using Table = std::span<const double>;

// What the formulas need to know about a float or a double.
struct MathFormat {
  int mantissa_bits;
  int64_t bias;
  Table exp, log, sine, cosine, tangent, arcsine, arctangent, ln2, pi, short_pi;
  double exp_limit;   // Beyond it, exp is zero or infinite.
  double saturation;  // exp(-saturation) vanishes beside 1.
  // Up to these, `pi` and `short_pi` reduce an angle accurately.
  double angle_limit, short_angle_limit;

  // Adding it rounds a small number to an integer, and leaves that in the low bits.
  double rounder() const { return std::ldexp(1.5, mantissa_bits); }
};
const MathFormat& MathFormatOf(Lanes x);

inline Lanes SignBit(Lanes x) { return Bits(x) & uint64_t{1} << (x.bits() - 1); }
// There are at least two coefficients, lowest first.
Lanes Polynomial(Lanes x, Table coefficients);
// x - n * the sum of the pieces.
Lanes SubtractMultiple(Lanes x, Lanes n, Table pieces);

// math_exponential.cc.
Lanes Exp(Lanes x);
Lanes ExpOfNonPositive(Lanes x);  // Of a float. The same bits as Exp, in fewer instructions.
Lanes ExpMinusOne(Lanes x);
Lanes Sinh(Lanes x);
Lanes Cosh(Lanes x);
Lanes Tanh(Lanes x);
Lanes Logistic(Lanes x);
Lanes Log(Lanes x);
Lanes LogPlusOne(Lanes x);
Lanes Asinh(Lanes x);
Lanes Acosh(Lanes x);
Lanes Atanh(Lanes x);
Lanes Erf(Lanes x);
Lanes Cbrt(Lanes x);
Lanes Power(Lanes x, Lanes y);

// math_circular.cc. The first four branch to libm for rare operands, so each must be all of an
// outlined function.
Lanes Sine(Lanes x);
Lanes Cosine(Lanes x);
Lanes Tangent(Lanes x);
Lanes Remainder(Lanes x, Lanes y);  // Needs a fused multiply-add.
Lanes Asin(Lanes x);
Lanes Acos(Lanes x);
Lanes Atan2(Lanes y, Lanes x);

}  // namespace hlocc::lanes
