// Conversions between element types. A float result is rounded once, an integer from an integer
// wraps, and an integer from a float truncates and saturates, with 0 for NaN.
#include <llvm/IR/PatternMatch.h>

#include <cmath>

#include "targets/codegen/arithmetic/ptx.h"

namespace hlocc::lanes {
namespace {

using Op = llvm::Instruction;

int Precision(int float_bits) { return float_bits == 32 ? 24 : 53; }

Lanes ToFloat(Lanes x, bool is_signed, int bits) {
  return x.With(
      x.b().CreateCast(is_signed ? Op::SIToFP : Op::UIToFP, x.value(), x.FloatType(bits)));
}

Lanes IntegerToNarrowFloat(Lanes x, bool is_signed, ElementType to) {
  if (x.bits() <= 16) return RoundToNarrowFloat(ToFloat(x, is_signed, 32), to);
  // An integer that the float cannot hold has its low bits replaced by one that says whether any
  // was set. It is then held exactly, and still rounds the same way, as long as a step leaves two
  // bits more than a narrow float has.
  constexpr int kMostDroppedInStep = 11;
  const int float_bits = x.context().options.widens_functions ? x.bits() : 32;
  const int excess = x.bits() - Precision(float_bits);
  for (int dropped = 0; dropped < excess; dropped += kMostDroppedInStep) {
    const int64_t exact_limit = int64_t{1} << (Precision(float_bits) + dropped);
    const int64_t low = (int64_t{1} << std::min(dropped + kMostDroppedInStep, excess)) - 1;
    const Lanes exact = is_signed ? Below(x + exact_limit, 2 * exact_limit) : Below(x, exact_limit);
    x = Select(exact, x, (x | ((x & low) + low)) & ~low);
  }
  return RoundToNarrowFloat(ToFloat(x, is_signed, float_bits), to);
}

// Quantization rounds, adds a zero point, clamps and converts to a short integer, which clamps
// again. All of those keep the order of numbers, so one clamp can come first. A number in that
// range is rounded by adding 1.5 * 2^23, which leaves the integer in the low bits.
std::optional<Lanes> Quantize(Lanes x, ElementType to) {
  namespace p = llvm::PatternMatch;
  if (x.bits() != 32 || BitWidth(to) > 16 || !x.context().triple().isX86()) return std::nullopt;
  const double limit = std::ldexp(1.0, BitWidth(to) - (IsSigned(to) ? 1 : 0));
  double lowest = IsSigned(to) ? -limit : 0;
  double highest = limit - 1;
  llvm::Value* value = x.value();
  llvm::Value* inner = nullptr;
  const llvm::APFloat* number = nullptr;
  // What AtLeast, AtMost and the extrema with a constant emit.
  auto take_clamps = [&](double (*to_integer)(double)) {
    llvm::CmpPredicate test;
    llvm::Value *left = nullptr, *right = nullptr, *bound = nullptr;
    while (p::match(value, p::m_Select(p::m_FCmp(test, p::m_Value(left), p::m_Value(right)),
                                       p::m_CombineAnd(p::m_Value(bound), p::m_APFloat(number)),
                                       p::m_Value(inner))) &&
           (test == llvm::CmpInst::FCMP_OLT || test == llvm::CmpInst::FCMP_OLE) &&
           !number->isNaN() && std::minmax(left, right) == std::minmax(inner, bound)) {
      const double whole = std::clamp(to_integer(number->convertToFloat()), lowest, highest);
      (left == inner ? lowest : highest) = whole;
      value = inner;
    }
  };
  take_clamps(std::trunc);
  double zero = 0;
  if (p::match(value, p::m_c_FAdd(p::m_Value(inner), p::m_APFloat(number))) &&
      number->isInteger() && std::abs(number->convertToFloat()) <= limit) {
    zero = number->convertToFloat();
    value = inner;
  }
  if (!p::match(value, p::m_Intrinsic<llvm::Intrinsic::rint>(p::m_Value(inner))))
    return std::nullopt;
  value = inner;
  lowest -= zero;
  highest -= zero;
  take_clamps(std::nearbyint);

  x = x.With(value);
  const Lanes clamped = AtMost(Select(x > lowest, x, lowest), highest);
  // An odd zero point would send ties the other way.
  const bool is_even = std::fmod(zero, 2) == 0;
  Lanes result = Bits(clamped + (0x1.8p23 + (is_even ? zero : 0)));
  if (!is_even) result = result + static_cast<int64_t>(zero);
  if (lowest + zero != 0) result = Select(IsNan(x), 0, result);
  return Resize(result, 8 * ByteWidth(to));
}

Lanes FloatToInteger(Lanes x, ElementType to) {
  if (const std::optional<Lanes> quantized = Quantize(x, to)) return *quantized;
  const bool is_signed = IsSigned(to);
  const int digits = BitWidth(to) - (is_signed ? 1 : 0);
  const double limit = std::ldexp(1.0, digits);
  const double lowest = is_signed ? -limit : 0;
  const int kept_digits = std::min(digits, Precision(x.bits()));
  const double highest = limit - std::ldexp(1.0, digits - kept_digits);
  // The first clamp also replaces NaN.
  const Lanes clamped = AtMost(Select(x > lowest, x, lowest), highest);
  const int bits = digits < 32 ? 32 : BitWidth(to);
  Lanes result = x.With(
      x.b().CreateCast(digits < bits ? Op::FPToSI : Op::FPToUI, clamped.value(), x.IntType(bits)));
  if (kept_digits < digits) result = Select(x >= limit, ~uint64_t{0} >> (64 - digits), result);
  if (is_signed) result = Select(IsNan(x), 0, result);
  return Resize(result, 8 * ByteWidth(to));
}

}  // namespace

Lanes EmitConvert(Lanes x, ElementType from, ElementType to) {
  if (from == to) return x;
  const ElementType from_part = ComponentType(from);
  const ElementType to_part = ComponentType(to);
  if (IsComplex(to)) {
    const Lanes real = EmitConvert(IsComplex(from) ? Real(x) : x, from_part, to_part);
    return MakeComplex(
        real, IsComplex(from) ? EmitConvert(Imag(x), from_part, to_part) : Term(0).Like(real));
  }
  if (IsComplex(from) && to == ElementType::kPred) {
    return NotEqual(Real(x), 0) | NotEqual(Imag(x), 0);
  }
  if (IsComplex(from)) return EmitConvert(Real(x), from_part, to);
  if (IsNarrowFloat(from)) x = NarrowOperand(x);
  if (to == ElementType::kPred) return NotEqual(x, 0);
  if (IsInteger(to)) {
    return IsFloat(from) ? FloatToInteger(x, to) : WrapInteger(x, IsSigned(from), to);
  }
  // A bf16 holds every value of a type of up to 8 bits.
  if (to == ElementType::kBF16 && BitWidth(from) <= 8 &&
      (IsInteger(from) || ptx::Architecture(x) != 0))
    return EmitConvert(x, from, ElementType::kF32);
  if (IsFloat(from)) return IsNarrowFloat(to) ? RoundToNarrowFloat(x, to) : Resize(x, BitWidth(to));
  if (from == ElementType::kPred) {
    const Lanes one = x.With(llvm::ConstantFP::get(x.FloatType(64), 1));
    return Select(x, EmitConvert(one, ElementType::kF64, to),
                  EmitConvert(Term(0).Like(one), ElementType::kF64, to));
  }
  return IsNarrowFloat(to) ? IntegerToNarrowFloat(x, IsSigned(from), to)
                           : ToFloat(x, IsSigned(from), BitWidth(to));
}

// Rounds away from zero if `random`, read as a fraction, is below the fraction of `x`.
Lanes EmitStochasticConvert(Lanes x, Lanes random, ElementType from, ElementType to) {
  const Lanes size = Abs(x);
  const Lanes whole = Intrinsic(llvm::Intrinsic::floor, {size});
  const Lanes threshold = FloatToInteger((size - whole) * std::ldexp(1.0, BitWidth(from)),
                                         IntegerType(random.bits(), /*is_signed=*/false));
  const Lanes rounded = CopySign(Select(Below(random, threshold), whole + 1, whole), x);
  return EmitConvert(rounded, x.bits() == 64 ? ElementType::kF64 : ElementType::kF32, to);
}

}  // namespace hlocc::lanes
