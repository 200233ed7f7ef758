// Math functions on a GPU's special function units, which give 2^x, log2(x), 1 / x and 1 / sqrt(x)
// to about 22 bits in one instruction. That is far more than a 16-bit result needs to stay within
// 0.51 ULP. Their plain forms take denormals for zero, so the formulas keep them in the normal
// range.
#include <numbers>

#include "targets/codegen/arithmetic/math_formulas.h"
#include "targets/codegen/arithmetic/ptx.h"

namespace hlocc::lanes::ptx {
namespace {

using std::numbers::log2e;

Lanes Exp2(Lanes x) { return Map("ex2.approx.ftz.f32", {x}); }
Lanes Reciprocal(Lanes x) { return Map("rcp.approx.ftz.f32", {x}); }

// These give the limit for a NaN.
Lanes Min(Lanes x, double limit) { return Map("min.f32", {x, Term(limit).Like(x)}); }
Lanes Max(Lanes x, double limit) { return Map("max.f32", {x, Term(limit).Like(x)}); }

// 2^n 2^r, with r = x log2(e) - n. n is rounded down, since the unit errs least from 0 to 1.
// Outside the normal range, r takes what n cannot.
Lanes SingleExp(Lanes x) {
  const MathFormat& p = MathFormatOf(x);
  const double rounder = p.rounder() + static_cast<double>(p.bias);
  const Lanes rounded =
      Map("fma.rm.f32", {Min(Max(x, -87), 88), Term(log2e).Like(x), Term(rounder).Like(x)});
  const double high = static_cast<float>(log2e);
  const Lanes r = MulAdd(x, log2e - high, MulAdd(x, high, rounder - rounded));
  return Exp2(r) * FromBits(Bits(rounded) << p.mantissa_bits);
}

// A bf16 may be a denormal float, whose root is not.
Lanes HalfExp(Lanes x, ElementType type) {
  if (type == ElementType::kF16) return Exp2(x * log2e);
  const Lanes root = Exp2(x * (log2e / 2));
  return root * root;
}

// s / (s + s exp(-x)), with an s that keeps the divisor finite while the result is not zero.
Lanes HalfLogistic(Lanes x) { return Reciprocal(Exp2(MulAdd(x, -log2e, -10)) + 0x1p-10) * 0x1p-10; }

// (1 - e) / (1 + e) with e = exp(-2 |x|). Where too much of 1 - e cancels, the result rounds to x.
Lanes HalfTanh(Lanes x) {
  const Lanes e = Exp2(Abs(x) * (-2 * log2e));
  const Lanes size = (1 - e) * Reciprocal(e + 1);
  return Select(Abs(x) < 0.025, x, CopySign(size, x));
}

// log(x), given x - 1 too. Near 1 the unit's error is too large beside the result, so a series
// takes its place.
Lanes HalfLog(Lanes x, Lanes f) {
  const Lanes near = f * Polynomial(f, {{1, -1.0 / 2, 1.0 / 3, -1.0 / 4, 1.0 / 5}});
  const Lanes far = Map("lg2.approx.f32", {x}) * std::numbers::ln2;
  return Select(Abs(f) < 0.0625, near, far);
}

// The product with a well-rounded reciprocal rounds as the quotient does, since a quotient of such
// short numbers is never that close to a tie. A denormal one may be the tie itself. It is then made
// a denormal float, which is too coarse to show the error. A divisor that many lanes share leaves
// each only its multiplications.
Lanes HalfQuotient(Lanes x, Lanes y, ElementType type) {
  auto reciprocal = [](Lanes v) {
    const Lanes rough = Reciprocal(v);
    return MulAdd(rough, Min(MulAdd(-v, rough, 1), 1), rough);  // Min keeps 0 and infinity.
  };
  if (type == ElementType::kF16) return x * 0x1p-112 * reciprocal(y) * 0x1p112;
  const Lanes scale = Select(Abs(y) < 0x1p-64, 0x1p8, Term(0.25).Like(y));
  const Lanes factor = reciprocal(y * scale);
  return x * scale * factor;
}

}  // namespace

std::optional<Lanes> Approximate(Opcode opcode, ElementType type, std::span<const Lanes> x) {
  const bool is_half = BitWidth(type) == 16;
  if (Architecture(x[0]) == 0 || !x[0].fuses() || (!is_half && type != ElementType::kF32))
    return std::nullopt;
  if (opcode == Opcode::kRsqrt) return Map("rsqrt.approx.f32", {x[0]});
  if (opcode == Opcode::kExponential) return is_half ? HalfExp(x[0], type) : SingleExp(x[0]);
  if (!is_half) return std::nullopt;
  if (opcode == Opcode::kLogistic) return HalfLogistic(x[0]);
  if (opcode == Opcode::kLog) return HalfLog(x[0], x[0] - 1);
  if (opcode == Opcode::kLogPlusOne) return HalfLog(x[0] + 1, x[0]);
  if (opcode == Opcode::kTanh) return HalfTanh(x[0]);
  if (opcode == Opcode::kDivide) return HalfQuotient(x[0], x[1], type);
  return std::nullopt;
}

}  // namespace hlocc::lanes::ptx
