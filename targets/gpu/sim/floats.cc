#include "targets/gpu/sim/floats.h"

#include <algorithm>
#include <cfenv>

namespace hlocc::sim {
namespace {

struct Encoding {
  int exponent_bits, mantissa_bits;
};

Encoding EncodingOf(Type::Kind kind) {
  if (kind == Type::kBfloat) return {8, 7};
  if (kind == Type::kTf32) return {8, 10};
  if (kind == Type::kE4m3) return {4, 3};
  return kind == Type::kE5m2 ? Encoding{5, 2} : Encoding{5, 10};
}

uint32_t NearestF16(float value) {
  const uint32_t magnitude = BitsOf(value) & ~kSignBit;
  // Adding a half makes the host round to the spacing of f16's denormals.
  const uint32_t denormal = BitsOf(FloatOf(magnitude) + 0.5f) - BitsOf(0.5f);
  const uint32_t normal = (magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  const uint32_t result = magnitude < (113 << 23) ? denormal : std::min(normal, 0x7C00u);
  return std::isnan(value) ? 0x7FFF : result | (BitsOf(value) & kSignBit) >> 16;
}

uint32_t NearestBf16(float value) {
  return std::isnan(value) ? 0x7FFF : (BitsOf(value) + 0x7FFF + (BitsOf(value) >> 16 & 1)) >> 16;
}

void RunRounded(Warp& warp, const Instruction& instruction, Mask mask) {
  static constexpr int kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(kModes[instruction.variant]);
  instruction.inner(warp, instruction, mask);
  std::fesetround(FE_TONEAREST);
}

}  // namespace

float RoundToOdd(double value, double error) {
  const float nearest = static_cast<float>(value);
  if (!std::isfinite(value)) return nearest;
  const double lost = nearest != value ? value - nearest : error;
  if (lost == 0) return nearest;
  const bool went_outward = nearest != 0 && (lost < 0) != (nearest < 0);
  return FloatOf((BitsOf(nearest) - went_outward) | 1);
}

uint32_t Narrowed(float value, Type type, Rounding rounding, bool stay_finite) {
  const auto [exponent_bits, mantissa_bits] = EncodingOf(type.kind);
  const int place = type.kind == Type::kTf32 ? 13 : 0;
  const uint32_t sign_bit = 1 << (exponent_bits + mantissa_bits);
  if (std::isnan(value)) return (sign_bit - 1) << place;
  // e4m3 has no infinity, and only one NaN.
  const uint32_t infinity =
      type.kind == Type::kE4m3 ? sign_bit - 1 : sign_bit - (1 << mantissa_bits);
  const bool negative = std::signbit(value);
  const bool outward = rounding == (negative ? kDown : kUp);
  const bool nearest = rounding == kNearestEven || rounding == kNearestAway;

  uint32_t result = infinity;
  if (std::isfinite(value)) {
    const int lowest = 2 - (1 << (exponent_bits - 1));
    const int exponent = value == 0 ? lowest : std::max(std::ilogb(value), lowest);
    const double units = std::ldexp(double{std::fabs(value)}, mantissa_bits - exponent);
    const double rounded = rounding == kNearestEven ? std::nearbyint(units)
                           : nearest                ? std::round(units)
                           : outward                ? std::ceil(units)
                                                    : std::floor(units);
    result = ((exponent - lowest) << mantissa_bits) + static_cast<uint32_t>(rounded);
    result = std::min(result, nearest || outward ? infinity : infinity - 1);
  }
  if (stay_finite) result = std::min(result, infinity - 1);
  return (result | (negative ? sign_bit : 0)) << place;
}

std::optional<Rounding> TakeRounding(Decoder& d) {
  const int index = d.TakeOneOf({"rn", "rz", "rm", "rp"});
  return index < 0 ? std::nullopt : std::optional(static_cast<Rounding>(index));
}

void SetRounding(Decoder& d, Rounding rounding) {
  if (rounding == kNearestEven) return;
  Instruction& last = d.function().code.back();
  last.inner = std::exchange(last.run, RunRounded);
  last.variant = rounding;
}

Row Widen(Decoder& d, Row result, Row source, Type type) {
  if (type == kF16) return d.Map(result, [](uint16_t a) { return F16ToFloat(a); }, source);
  if (type == kBf16) return d.Map(result, [](uint16_t a) { return Bf16ToFloat(a); }, source);
  if (type.kind == Type::kE5m2) {
    return d.MapOneByOne(result, [](uint8_t a) { return E5m2ToFloat(a); }, source);
  }
  d.Require(type.kind == Type::kE4m3);
  return d.MapOneByOne(result, [](uint8_t a) { return E4m3ToFloat(a); }, source);
}

Row Narrow(Decoder& d, Row result, Row source, Type type, Rounding rounding, bool stay_finite) {
  if (rounding == kNearestEven && !stay_finite) {
    if (type == kF16) return d.Map(result, [](float a) { return NearestF16(a); }, source);
    if (type == kBf16) return d.Map(result, [](float a) { return NearestBf16(a); }, source);
  }
  auto narrow = [](float a, Type::Kind kind, Rounding rounding, bool stay_finite) {
    return Narrowed(a, {kind}, rounding, stay_finite);
  };
  return d.MapOneByOne(result, narrow, source, d.Constant(type.kind), d.Constant(rounding),
                       d.Constant(stay_finite));
}

Row Flush(Decoder& d, Row result, Row source, Type type) {
  if (type == kF64) {
    auto flush = [](double a) { return std::fabs(a) < 0x1p-1022 ? std::copysign(0.0, a) : a; };
    return d.MapOneByOne(result, flush, source);
  }
  auto flush = [](uint32_t a, uint32_t exponent, uint32_t sign) {
    return a & exponent ? a : a & sign;
  };
  const uint32_t exponent = type == kF32 ? 0x7F800000 : type == kF16 ? 0x7C00 : 0x7F80;
  return d.Map(result, flush, source, d.Constant(exponent), d.Constant(1u << (type.bits - 1)));
}

Row Saturate(Decoder& d, Row result, Row source, Type type) {
  if (type == kF64) {
    return d.MapOneByOne(result, [](double a) { return a > 0 ? std::min(a, 1.0) : 0.0; }, source);
  }
  return d.Map(result, [](float a) { return a > 0 ? std::min(a, 1.0f) : 0.0f; }, source);
}

Row Relu(Decoder& d, Row result, Row source) {
  return d.MapOneByOne(result, [](float a) { return a <= 0 ? 0.0f : a; }, source);
}

}  // namespace hlocc::sim
