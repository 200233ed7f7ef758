// The functions of angles and their inverses, and the remainder.
#include <numbers>

#include "targets/codegen/arithmetic/math_formulas.h"

namespace hlocc::lanes {
namespace {

using std::numbers::inv_pi;

// Returns `usual` from the function, unless some lane `is_rare`. Those lanes take libm's value.
Lanes UnlessRare(Lanes is_rare, Lanes usual, std::string_view name, std::span<const Lanes> x) {
  llvm::IRBuilder<>& b = usual.b();
  llvm::Function* function = b.GetInsertBlock()->getParent();
  auto* done = llvm::BasicBlock::Create(b.getContext(), "usual", function);
  auto* rare = llvm::BasicBlock::Create(b.getContext(), "rare", function);
  b.CreateCondBr(usual.count() == 1 ? is_rare.value() : b.CreateOrReduce(is_rare.value()), rare,
                 done);
  b.SetInsertPoint(done);
  b.CreateRet(usual.value());
  b.SetInsertPoint(rare);
  return Select(is_rare, MapLibm(name, x), usual);
}

Lanes UnlessHugeAngle(Lanes x, Lanes usual, std::string_view name) {
  const MathFormat& p = MathFormatOf(x);
  const double limit = x.fuses() ? p.angle_limit : p.short_angle_limit;
  return UnlessRare(Abs(x) > limit, usual, name, {{x}});
}

Lanes SubtractHalfTurns(Lanes x, Lanes n) {
  const MathFormat& p = MathFormatOf(x);
  return SubtractMultiple(x, n, x.fuses() ? p.pi : p.short_pi);
}

// n pi + x, for an n of few bits.
Lanes AddHalfTurns(Lanes x, Lanes n) {
  const Table pi = MathFormatOf(x).pi;
  return MulAdd(n, pi[0], MulAdd(n, pi[1], x));
}

// r + r^3 P(r^2), where z is r^2.
Lanes OddSeries(Lanes r, Lanes z, Table coefficients) {
  const Lanes tail = Polynomial(z, coefficients);
  return MulAdd(tail, z * r, r);
}

// About a multiple of pi / 2, either function is the sine or the cosine of the rest, up to its
// sign. The sine's series would serve for both, but its rounding keeps it from 1 at the peaks.
Lanes Sinusoid(Lanes x, bool is_cosine) {
  const MathFormat& p = MathFormatOf(x);
  const Lanes size = Abs(x);
  const double rounder = p.rounder() + (is_cosine ? 1 : 0);  // The cosine is a quarter turn ahead.
  const Lanes rounded = MulAdd(size, 2 * inv_pi, rounder);
  const Lanes r = SubtractHalfTurns(size, (rounded - rounder) * 0.5);
  const Lanes z = r * r;
  const Lanes near_zero = OddSeries(r, z, p.sine);
  const Lanes near_peak = MulAdd(Polynomial(z, p.cosine), z, 1);
  const Lanes y = Select(Equal(Bits(rounded) & 1, 0), near_zero, near_peak);
  Lanes sign = (Bits(rounded) & 2) << (x.bits() - 2);
  if (!is_cosine) sign = sign ^ SignBit(x);
  return UnlessHugeAngle(x, FromBits(Bits(y) ^ sign), is_cosine ? "cos" : "sin");
}

// asin(size), or where that `is_steep`, half of acos(size): asin(sqrt((1 - size) / 2)).
Lanes SmallArcsine(Lanes size, Lanes is_steep) {
  const Lanes gap = MulAdd(size, -0.5, 0.5);
  const Lanes z = Select(is_steep, gap, size * size);
  return OddSeries(Select(is_steep, Sqrt(gap), size), z, MathFormatOf(size).arcsine);
}

}  // namespace

Lanes Sine(Lanes x) { return Sinusoid(x, /*is_cosine=*/false); }
Lanes Cosine(Lanes x) { return Sinusoid(x, /*is_cosine=*/true); }

// About an odd multiple of pi / 2, tan(x) = -1 / tan(r).
Lanes Tangent(Lanes x) {
  const MathFormat& p = MathFormatOf(x);
  const Lanes size = Abs(x);
  const Lanes rounded = MulAdd(size, 2 * inv_pi, p.rounder());
  const Lanes r = SubtractHalfTurns(size, (rounded - p.rounder()) * 0.5);
  const Lanes near = OddSeries(r, r * r, p.tangent);
  const Lanes is_even = Equal(Bits(rounded) & 1, 0);
  const Lanes y = Bits(Select(is_even, near, -1 / near));
  return UnlessHugeAngle(x, FromBits(y ^ SignBit(x)), "tan");
}

// The quotient may have been rounded up to the next integer. Either way the difference is exact.
Lanes Remainder(Lanes x, Lanes y) {
  const Lanes size = Abs(x), period = Abs(y);
  const Lanes n = Intrinsic(llvm::Intrinsic::floor, {size / period});
  const Lanes r = Intrinsic(llvm::Intrinsic::fma, {-n, period, size});
  const Lanes usual = CopySign(Select(r < 0, r + period, r), x);
  const Lanes is_few = n < std::ldexp(1.0, MathFormatOf(x).mantissa_bits);
  return UnlessRare(~(is_few & (period < HUGE_VAL)), usual, "fmod", {{x, y}});
}

Lanes Asin(Lanes x) {
  const Lanes size = Abs(x);
  const Lanes is_steep = size > 0.5;
  const Lanes y = SmallArcsine(size, is_steep);
  return CopySign(Select(is_steep, AddHalfTurns(y * -2, Term(0.5).Like(x)), y), x);
}

Lanes Acos(Lanes x) {
  const Lanes size = Abs(x);
  const Lanes is_steep = size > 0.5;
  const Lanes y = CopySign(SmallArcsine(size, is_steep), x);
  const Lanes turns = Select(is_steep, Select(x < 0, Term(1).Like(x), 0), 0.5);
  const Lanes twice = y + y;
  return AddHalfTurns(Select(is_steep, twice, -y), turns);
}

// The angle to the nearest axis, from which the whole one is a reflection or two.
Lanes Atan2(Lanes y, Lanes x) {
  const Lanes rise = Abs(y), run = Abs(x);
  const Lanes is_steep = rise > run;
  const Lanes smaller = Select(is_steep, run, rise), larger = Select(is_steep, rise, run);
  // Two zeros lie on the axis, and two infinities on the diagonal.
  const Lanes on_diagonal = Select(Equal(rise, 0), rise, 1);
  const Lanes ratio = smaller / larger;
  const Lanes slope = Select(Equal(rise, run), on_diagonal, ratio);
  const Lanes angle = OddSeries(slope, slope * slope, MathFormatOf(x).arctangent);
  const Lanes is_left = Bits(x) < 0;
  const Lanes turns = Select(is_steep, 0.5, Select(is_left, Term(1).Like(x), 0));
  const Lanes negated = -angle;
  return CopySign(AddHalfTurns(Select(is_steep ^ is_left, negated, angle), turns), y);
}

}  // namespace hlocc::lanes
