// Elementwise ops on real floats. A narrow float is computed as a float and then rounded. For the
// basic operations that equals rounding once, since a float has more than twice its precision.
#include <llvm/IR/PatternMatch.h>

#include <cmath>

#include "targets/codegen/arithmetic/ptx.h"

namespace hlocc::lanes {
namespace {

const llvm::APFloat* KnownNumber(Lanes x) {
  const llvm::APFloat* known;
  return llvm::PatternMatch::match(x.value(), llvm::PatternMatch::m_APFloat(known)) &&
                 !known->isNaN()
             ? known
             : nullptr;
}

// IEEE maximum and minimum propagate NaN and put -0 below +0. The instructions of x86 do neither:
// they are AtLeast and AtMost, and LLVM's own repair of them takes three slow blends.
Lanes Extremum(Lanes x, Lanes y, bool is_maximum) {
  const llvm::Triple& triple = x.context().triple();
  // Where a type is emulated, LLVM would call a function that few C libraries have.
  if (!triple.isX86() && !triple.isARM() && !triple.isThumb() && x.context().options.has_f64) {
    return Intrinsic(is_maximum ? llvm::Intrinsic::maximum : llvm::Intrinsic::minimum, {x, y});
  }
  if (KnownNumber(x) != nullptr) std::swap(x, y);
  if (const llvm::APFloat* limit = KnownNumber(y)) {
    // Only the zero that must win a tie needs more than the plain instruction.
    if (is_maximum) return limit->isPosZero() ? Select(x <= y, y, x) : AtLeast(x, y);
    return limit->isNegZero() ? Select(x >= y, y, x) : AtMost(x, y);
  }
  // The plain instruction ignores a NaN in `y`, and the sign of a zero there. Adding `y` clamped to
  // [-0, +0] brings both in, and changes nothing else. A reduction's `x` waits for two operations.
  if (is_maximum) {
    const Lanes larger = AtLeast(x, y);
    return larger + AtLeast(AtMost(y, 0.0), -0.0);
  }
  // The two orders differ only for zeros and NaN, where a set bit is the one to keep.
  const Lanes smaller = Bits(AtMost(x, y));
  return FromBits(smaller | Bits(AtMost(y, x)));
}

// The result for floats and doubles.
Lanes EmitUnrounded(Opcode opcode, std::span<const Lanes> x) {
  namespace intrinsic = llvm::Intrinsic;
  switch (opcode) {
    case Opcode::kSign:
      return Select(Abs(x[0]) > 0, CopySign(1, x[0]), x[0]);
    case Opcode::kCeil:
      return Intrinsic(intrinsic::ceil, {x[0]});
    case Opcode::kFloor:
      return Intrinsic(intrinsic::floor, {x[0]});
    case Opcode::kRoundNearestAfz:
      return Intrinsic(intrinsic::round, {x[0]});
    case Opcode::kRoundNearestEven:
      return Intrinsic(intrinsic::rint, {x[0]});  // Not every libm has roundeven.
    case Opcode::kAdd:
      return x[0] + x[1];
    case Opcode::kSubtract:
      return x[0] - x[1];
    case Opcode::kMultiply:
      return x[0] * x[1];
    case Opcode::kDivide:
      return x[0] / x[1];
    case Opcode::kMultiplyAdd:
      return x[0].has_fma() ? Intrinsic(intrinsic::fma, {x[0], x[1], x[2]}) : MapLibm("fma", x);
    case Opcode::kMaximum:
    case Opcode::kMinimum:
      return Extremum(x[0], x[1], opcode == Opcode::kMaximum);
    default:
      return EmitMathFunction(opcode, x);
  }
}

// In double precision the product is exact. The sum is rounded to odd, by way of its exact error,
// so that the next rounding is the only one that counts.
Lanes MultiplyAddToOdd(std::span<const Lanes> x) {
  const Lanes product = Resize(x[0], 64) * Resize(x[1], 64);
  const Lanes addend = Resize(x[2], 64);
  const Lanes sum = product + addend;
  const Lanes added = sum - product;
  const Lanes error = (product - (sum - added)) + (addend - added);
  const Lanes truncated = Bits(sum) + ((Bits(sum) ^ Bits(error)) >> 63);
  return Select(Abs(error) > 0, FromBits(truncated | 1), sum);
}

Lanes EmitNarrow(Opcode opcode, ElementType type, std::span<const Lanes> operands) {
  llvm::SmallVector<Lanes, 3> x;
  for (Lanes operand : operands) x.push_back(NarrowOperand(operand));
  if (opcode == Opcode::kMultiplyAdd) return RoundToNarrowFloat(MultiplyAddToOdd(x), type);
  if (const std::optional<Lanes> result = ptx::PairedOp(opcode, type, x)) return *result;
  if (const std::optional<Lanes> result = ptx::Approximate(opcode, type, x))
    return RoundToNarrowFloat(*result, type);
  if (type == ElementType::kF8E8M0FNU) {
    // It has no zero, so a result must not underflow before it is rounded.
    for (Lanes& operand : x) operand = Resize(operand, 64);
    return RoundToNarrowFloat(EmitUnrounded(opcode, x), type);
  }
  const Lanes result = EmitUnrounded(opcode, x);
  if (opcode == Opcode::kMaximum) return result;
  // In the smaller formats, the bits of two NaNs may not merge to a value of the type.
  if (opcode == Opcode::kMinimum && BitWidth(type) == 16) return result;
  return HasTrait(opcode, kExpensive) ? RoundToNarrowFloat(result, type)
                                      : RoundNarrowResult(result, type);
}

// `bits` encodes a number in `format`, which has infinities.
Lanes ReduceEncodedPrecision(Lanes bits, const FloatFormat& format, int64_t exponent_bits,
                             int64_t mantissa_bits) {
  if (mantissa_bits < format.mantissa_bits) {
    const int64_t dropped = format.mantissa_bits - mantissa_bits;
    const uint64_t unit = uint64_t{1} << dropped;
    bits = (bits + (ShiftRightLogical(bits, dropped) & 1) + (unit / 2 - 1)) & -unit;
  }
  if (exponent_bits < format.exponent_bits) {
    const int64_t bias = (int64_t{1} << (exponent_bits - 1)) - 1;
    const int64_t infinity = ((int64_t{1} << format.exponent_bits) - 1) << format.mantissa_bits;
    const Lanes exponent = bits & infinity;
    const Lanes sign = bits & uint64_t{1} << (format.exponent_bits + format.mantissa_bits);
    bits = Select(exponent > (format.bias + bias) << format.mantissa_bits, sign | infinity, bits);
    bits = Select(exponent <= (format.bias - bias) << format.mantissa_bits, sign, bits);
  }
  return bits;
}

}  // namespace

Lanes EmitFloatOp(Opcode opcode, ElementType type, std::span<const Lanes> x) {
  // Where the format has both signs of every value, these touch only the sign bit.
  auto signed_value = [&](Lanes result) {
    const FloatFormat& format = GetTypeInfo(type).format;
    const bool symmetric =
        format.non_finite != NonFinite::kNanNegativeZero && format.mantissa_bits > 0;
    return symmetric ? result : RoundToNarrowFloat(result, type);
  };
  switch (opcode) {
    case Opcode::kAbs:
      return signed_value(Abs(x[0]));
    case Opcode::kNegate:
      return signed_value(-x[0]);
    case Opcode::kReal:
      return x[0];
    case Opcode::kImag:
      return signed_value(Term(0).Like(x[0]));
    case Opcode::kComplex:
      return MakeComplex(x[0], x[1]);
    case Opcode::kIsFinite:
      return Abs(NarrowOperand(x[0])) < HUGE_VAL;
    default:
      if (IsNarrowFloat(type)) return EmitNarrow(opcode, type, x);
      if (const std::optional<Lanes> result = ptx::Approximate(opcode, type, x)) return *result;
      return EmitUnrounded(opcode, x);
  }
}

Lanes TotalOrderKey(Lanes x) {
  const Lanes bits = Bits(x);
  return bits ^ ShiftRightLogical(bits >> (x.bits() - 1), 1);
}

Lanes ReducePrecision(Lanes x, ElementType type, int64_t exponent_bits, int64_t mantissa_bits) {
  auto reduce = [&](Lanes bits, ElementType encoding) {
    return ReduceEncodedPrecision(bits, GetTypeInfo(encoding).format, exponent_bits, mantissa_bits);
  };
  if (!IsNarrowFloat(type)) return Select(IsNan(x), x, FromBits(reduce(Bits(x), type)));
  const Lanes reduced =
      GetTypeInfo(type).format.non_finite == NonFinite::kIeee
          ? DecodeNarrowFloat(reduce(EncodeNarrowFloat(x, type), type), type)
          : RoundToNarrowFloat(FromBits(reduce(Bits(x), ElementType::kF32)), type);
  return Select(IsNan(x), x, reduced);
}

}  // namespace hlocc::lanes
