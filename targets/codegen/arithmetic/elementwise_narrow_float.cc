// Conversions between a float and the formats narrower than it.
//
// They are integer code, because LLVM's own call helpers that a user's toolchain may lack. One
// encoder and one decoder serve every format from its description. bf16 is the top half of a float
// and f16 often has instructions, so those two have shorter ways.
#include <llvm/IR/PatternMatch.h>

#include <bit>
#include <cmath>

#include "targets/codegen/arithmetic/ptx.h"

namespace hlocc::lanes {
namespace {

namespace pm = llvm::PatternMatch;

constexpr int kMantissaBits = 23;
constexpr int kBias = 127;
constexpr uint32_t kSign = 0x80000000;
constexpr uint32_t kInfinity = 0x7f800000;
constexpr uint32_t kQuietNan = 0x7fc00000;

// The landmarks of a format's encoding.
struct Encoding : FloatFormat {
  explicit Encoding(ElementType type) : FloatFormat(GetTypeInfo(type).format) {}

  int width() const { return exponent_bits + mantissa_bits; }  // Without the sign.
  int sign() const { return 1 << width(); }
  int all_ones() const { return sign() - 1; }
  int smallest_normal() const { return 1 << mantissa_bits; }
  int infinity() const { return sign() - smallest_normal(); }
  int shift() const { return kMantissaBits - mantissa_bits; }
  int rebias() const { return (kBias - bias) << kMantissaBits; }
  // The float whose last mantissa bit is worth the format's smallest denormal.
  float denormal_anchor() const { return std::ldexp(1.0f, 1 - bias + shift()); }
};

bool UsesHalfInstructions(Lanes x, ElementType type) {
  return type == ElementType::kF16 && x.context().options.has_f16_conversions;
}

// Adds what makes cutting off the low `count` bits round to nearest even.
Lanes AddRoundingBias(Lanes bits, int count, int offset = 0) {
  const Lanes odd = ShiftRightLogical(bits, count) & 1;
  return bits + ((1 << (count - 1)) - 1 + offset) + odd;
}

// The float for a NaN or an infinity of an IEEE format, with its payload.
Lanes DecodeNonFinite(Lanes bits, const Encoding& e) {
  return Resize(bits, 32, /*is_signed=*/true) << e.shift() | kInfinity;
}

Lanes Decode(Lanes stored, const Encoding& e) {
  const Lanes bits = Resize(stored, 32);
  const Lanes magnitude = bits & e.all_ones();
  const Lanes denormal =
      FromBits(magnitude | std::bit_cast<uint32_t>(e.denormal_anchor())) - e.denormal_anchor();
  const Lanes shifted = magnitude << e.shift();
  Lanes result = Select(magnitude < e.smallest_normal(), Bits(denormal), shifted + e.rebias());
  if (e.non_finite == NonFinite::kIeee) {
    result = Select(magnitude >= e.infinity(), shifted | kInfinity, result);
  } else if (e.non_finite == NonFinite::kNanAllOnes) {
    result = Select(Equal(magnitude, e.all_ones()), kQuietNan, result);
  } else if (e.non_finite == NonFinite::kNanNegativeZero) {
    result = Select(Equal(bits, e.sign()), kQuietNan, result);
  }
  return FromBits(result | (bits << (31 - e.width()) & kSign));
}

// Overflow gives infinity, or else NaN, or else the largest value.
Lanes Encode(Lanes x, ElementType type, bool keep_payload) {
  const Encoding e(type);
  const Lanes bits = Bits(x);
  const Lanes absolute = bits & ~kSign;
  const Lanes sign = ShiftRightLogical(bits, 31 - e.width()) & e.sign();
  const Lanes is_nan = absolute > kInfinity;
  const Lanes normal =
      ShiftRightLogical(AddRoundingBias(absolute, e.shift(), -e.rebias()), e.shift());
  const Lanes denormal =
      Bits(FromBits(absolute) + e.denormal_anchor()) - std::bit_cast<uint32_t>(e.denormal_anchor());
  const Lanes magnitude = Select(absolute < e.rebias() + (1 << kMantissaBits), denormal, normal);
  auto encode = [&] {
    switch (e.non_finite) {
      case NonFinite::kIeee: {
        const Term nan = keep_payload ? Term(ShiftRightLogical(bits, e.shift()) & e.all_ones())
                                      : Term(e.infinity() | e.smallest_normal() / 2);
        return sign | Select(is_nan, nan, AtMost(magnitude, e.infinity()));
      }
      case NonFinite::kNanAllOnes:
        return sign | AtMost(magnitude, e.all_ones());
      case NonFinite::kNanNegativeZero:
        return Select(magnitude > e.all_ones(), e.sign(),
                      Select(Equal(magnitude, 0), 0, sign | magnitude));
      case NonFinite::kNone:
        return Select(is_nan, e.sign(), sign | AtMost(magnitude, e.all_ones()));
    }
    HLOCC_FAIL("unknown float format");
  };
  return Resize(encode(), 8 * ByteWidth(type));
}

// f8e8m0fnu is a float's exponent field alone, but with 2^-127 in place of zero. Ties round up.
Lanes DecodePowerOfTwo(Lanes stored) {
  const Lanes bits = Resize(stored, 32) << kMantissaBits;
  return FromBits(Select(Equal(bits, kInfinity), kQuietNan, AtLeast(bits, 0x400000)));
}

Lanes EncodePowerOfTwo(Lanes x) {
  const Lanes bits = Bits(x);
  const Lanes rounded =
      Select(bits < 0x600000, 0, ShiftRightLogical(bits + 0x400000, kMantissaBits));
  return Resize(Select(Below(bits - 1, kInfinity), rounded, 0xff), 8);
}

// Truncates a double to a float, and sets the last bit if anything was lost. Rounding that to a
// format with at least two bits fewer gives what rounding the double would.
Lanes RoundToOdd(Lanes x) {
  const Lanes nearest = Resize(x, 32);
  const Lanes size = Abs(x);
  const Lanes rounded_size = Abs(Resize(nearest, 64));
  const Lanes too_large = rounded_size > size;
  const Lanes truncated = Bits(nearest) - Resize(too_large, 32);
  return FromBits(truncated | Resize(too_large | (rounded_size < size), 32));
}

Lanes RoundNumberToBf16(Lanes x) { return FromBits(AddRoundingBias(Bits(x), 16) & 0xffff0000); }

// The half that `x` was extended from, or null.
llvm::Value* SourceHalf(llvm::Value* x) {
  llvm::Value* half;
  return pm::match(x, pm::m_FPExt(pm::m_Value(half))) &&
                 half->getType()->getScalarType()->isHalfTy()
             ? half
             : nullptr;
}

// With the top bit of its exponent clear, an f8e4m3fn is the half of 1/256 of its value.
Lanes DecodeE4M3AsHalf(Lanes stored) {
  const Lanes bits = Resize(stored, 16, /*is_signed=*/true) << 7 & ~0x4000;
  const Lanes half = Select(Equal(bits & 0x3f80, 0x3f80), bits ^ 0x4180, bits);  // A quiet NaN.
  return Resize(FromBits(half), 32) * 256;
}

Lanes DecodePortably(Lanes bits, ElementType type) {
  if (UsesHalfInstructions(bits, ElementType::kF16) && ptx::Architecture(bits) == 0) {
    if (type == ElementType::kF8E4M3FN) return DecodeE4M3AsHalf(bits);
    if (type == ElementType::kF8E5M2)
      return DecodePortably(Resize(bits, 16) << 8, ElementType::kF16);
  }
  if (type == ElementType::kBF16) return FromBits(Resize(bits, 32) << 16);
  if (type == ElementType::kF8E8M0FNU) return DecodePowerOfTwo(bits);
  if (!UsesHalfInstructions(bits, type)) return Decode(bits, Encoding(type));
  // The instruction makes a signalling NaN quiet. NarrowOperand looks through this repair.
  const Lanes x = Resize(FromBits(bits), 32);
  const Lanes nan = FromBits(DecodeNonFinite(bits, Encoding(type)));
  return Select(IsNan(x), nan, x);
}

}  // namespace

Lanes DecodeNarrowFloat(Lanes bits, ElementType type) {
  auto portable = [&](Lanes stored) { return DecodePortably(stored, type); };
  if (const std::optional<Lanes> x = ptx::Decode(bits, type, portable)) return *x;
  return portable(bits);
}

Lanes NarrowOperand(Lanes x) {
  if (const std::optional<Lanes> operand = ptx::Operand(x)) return *operand;
  llvm::Value* plain;
  llvm::Value* bits;
  const auto repair = pm::m_BitCast(pm::m_Or(
      pm::m_Shl(pm::m_SExt(pm::m_Value(bits)), pm::m_Constant()), pm::m_SpecificInt(kInfinity)));
  const bool is_decoded =
      pm::match(x.value(), pm::m_Select(pm::m_Value(), repair, pm::m_Value(plain))) &&
      pm::match(plain, pm::m_FPExt(pm::m_BitCast(pm::m_Specific(bits)))) &&
      pm::match(llvm::cast<llvm::SelectInst>(x.value())->getCondition(),
                pm::m_SpecificFCmp(llvm::CmpInst::FCMP_UNO, pm::m_Specific(plain),
                                   pm::m_Specific(plain)));
  return is_decoded ? x.With(plain) : x;
}

Lanes EncodeNarrowFloat(Lanes x, ElementType type) {
  if (const std::optional<Lanes> bits = ptx::Encode(x, type)) return *bits;
  if (type == ElementType::kBF16) return Resize(ShiftRightLogical(Bits(x), 16), 16);
  if (type == ElementType::kF8E8M0FNU) return EncodePowerOfTwo(x);
  if (!UsesHalfInstructions(x, type)) return Encode(x, type, /*keep_payload=*/true);
  if (llvm::Value* half = SourceHalf(NarrowOperand(x).value())) return Bits(x.With(half));
  const Encoding e(type);
  const Lanes sign = ShiftRightLogical(Bits(x), 16) & e.sign();
  const Lanes nan = Resize(sign | (ShiftRightLogical(Bits(x), e.shift()) & e.all_ones()), 16);
  const Lanes number = Bits(Resize(x, 16));
  return Select(IsNan(x), nan, number);
}

Lanes RoundToNarrowFloat(Lanes x, ElementType type) {
  if (x.bits() == 64) x = RoundToOdd(x);
  if (const std::optional<Lanes> rounded = ptx::Round(x, type)) return *rounded;
  if (type == ElementType::kBF16) {
    // A NaN's payload could carry into its sign, or round away.
    const Lanes nan = FromBits((Bits(x) & kSign) | kQuietNan);
    const Lanes number = RoundNumberToBf16(x);
    return Select(IsNan(x), nan, number);
  }
  if (type == ElementType::kF8E8M0FNU) return DecodePowerOfTwo(EncodePowerOfTwo(x));
  if (UsesHalfInstructions(x, type)) return Resize(Resize(x, 16), 32);
  return DecodeNarrowFloat(Encode(x, type, /*keep_payload=*/false), type);
}

Lanes RoundNarrowResult(Lanes x, ElementType type) {
  // On these processors a NaN result has an operand's payload or none, so its low half is zero.
  const llvm::Triple& triple = x.context().triple();
  if (type == ElementType::kBF16 && (triple.isX86() || triple.isAArch64())) {
    return RoundNumberToBf16(x);
  }
  return RoundToNarrowFloat(x, type);
}

}  // namespace hlocc::lanes
