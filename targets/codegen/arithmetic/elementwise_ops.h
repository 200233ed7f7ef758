// The parts of ElementwiseEmitter, one for each kind of element. Values are in register form.
#pragma once

#include <cmath>
#include <span>

#include "lib/ir/opcode.h"
#include "targets/codegen/arithmetic/lanes.h"

namespace hlocc::lanes {

// elementwise_integer.cc. These take pred too.
Lanes EmitIntegerOp(Opcode opcode, ElementType type, std::span<const Lanes> x);
// Wraps `x`, which may be of any width, into `type`.
Lanes WrapInteger(Lanes x, bool is_signed, ElementType type);

// elementwise_float.cc.
inline Lanes IsInfinite(Lanes x) { return Equal(Abs(x), HUGE_VAL); }
Lanes EmitFloatOp(Opcode opcode, ElementType type, std::span<const Lanes> x);
Lanes TotalOrderKey(Lanes x);  // A signed integer.
Lanes ReducePrecision(Lanes x, ElementType type, int64_t exponent_bits, int64_t mantissa_bits);

// elementwise_math.cc. On floats or doubles.
Lanes EmitMathFunction(Opcode opcode, std::span<const Lanes> x);

// elementwise_narrow_float.cc.
Lanes DecodeNarrowFloat(Lanes bits, ElementType type);
Lanes EncodeNarrowFloat(Lanes x, ElementType type);   // `x` must hold a value of the type.
Lanes RoundToNarrowFloat(Lanes x, ElementType type);  // From a float or a double.
// The same, for a float that the hardware computed from values of the type.
Lanes RoundNarrowResult(Lanes x, ElementType type);
// The same value, but cheaper to get where `x` is a NaN that may be made quiet.
Lanes NarrowOperand(Lanes x);

// elementwise_convert.cc.
Lanes EmitConvert(Lanes x, ElementType from, ElementType to);
Lanes EmitStochasticConvert(Lanes x, Lanes random, ElementType from, ElementType to);

// elementwise_complex.cc.
Lanes MakeComplex(Lanes real, Lanes imag);
Lanes Real(Lanes z);
Lanes Imag(Lanes z);
Lanes IsZero(Lanes z);
Lanes MapParts(Lanes z, absl::FunctionRef<Lanes(Lanes)> function);
Lanes SelectComplex(Lanes condition, Lanes if_true, Lanes if_false);

// Even powers of two that mark the ends of a complex type's range.
struct Range {
  int extreme;  // Past 2^extreme a sum may overflow, and below its inverse bits may be lost.
  int lift;     // 2^lift makes any denormal normal, with room to spare.
  int far;      // Past 2^far, 1 vanishes beside a number whose square is still finite.
};
Range RangeOf(Lanes z);
// One of three constants, for a number past the upper extreme, one past the lower, and any other.
Lanes ByRange(Lanes z, double large, double small, double other);
// z times ByRange(z, 1 / 4, 2^lift, 1).
Lanes ScaleIntoRange(Lanes z);

Lanes ComplexLess(Lanes z, Lanes w);  // By real part, and then by imaginary part.
Lanes EmitComplexOp(Opcode opcode, std::span<const Lanes> z);

// elementwise_complex_math.cc.
Lanes EmitComplexFunction(Opcode opcode, std::span<const Lanes> z);

}  // namespace hlocc::lanes
