// Rounding, and the float formats that the host lacks. A narrow result is computed as a float that
// is rounded to odd: it keeps enough bits, and a record of those lost, to round once more
// correctly.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "targets/gpu/sim/decoder.h"

namespace hlocc::sim {

enum Rounding : int32_t { kNearestEven, kTowardZero, kDown, kUp, kNearestAway };

inline constexpr uint32_t kSignBit = 0x80000000;

inline uint32_t BitsOf(float value) { return std::bit_cast<uint32_t>(value); }
inline float FloatOf(uint32_t bits) { return std::bit_cast<float>(bits); }

// Arithmetic on f32 gives one NaN only. That on f64 passes payloads on, as the host's does.
inline float Canonical(float value) { return value != value ? FloatOf(~kSignBit) : value; }
inline double Canonical(double value) { return value; }

inline float Flushed(float value) {
  return BitsOf(value) & 0x7F800000 ? value : FloatOf(BitsOf(value) & kSignBit);
}

inline float F16ToFloat(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7FFF;
  const float value = magnitude >= 0x7C00 ? FloatOf(magnitude << 13 | 0x7F800000)
                      : magnitude >= 0x400
                          ? FloatOf((magnitude << 13) + (112 << 23))
                          : static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24f;
  return FloatOf(BitsOf(value) | (bits & 0x8000u) << 16);
}
inline float Bf16ToFloat(uint16_t bits) { return FloatOf(uint32_t{bits} << 16); }
inline float E5m2ToFloat(uint8_t bits) { return F16ToFloat(bits << 8); }
inline float E4m3ToFloat(uint8_t bits) {
  return (bits & 127) == 127 ? NAN : 256 * F16ToFloat((bits & 128) << 8 | (bits & 127) << 7);
}

// `error` has the sign of what `value` has already lost.
float RoundToOdd(double value, double error = 0);

// The bits of `value` in `type`: f16, bf16, tf32, e4m3 or e5m2.
uint32_t Narrowed(float value, Type type, Rounding rounding, bool stay_finite = false);

// Takes .rn, .rz, .rm or .rp.
std::optional<Rounding> TakeRounding(Decoder& d);
// Makes the last instruction, which does its arithmetic on the host, round in that way.
void SetRounding(Decoder& d, Rounding rounding);

// These emit. `type` is one element, and a widened value is a float.
Row Widen(Decoder& d, Row result, Row source, Type type);
Row Narrow(Decoder& d, Row result, Row source, Type type, Rounding rounding,
           bool stay_finite = false);
Row Flush(Decoder& d, Row result, Row source, Type type);     // Denormals to zero.
Row Saturate(Decoder& d, Row result, Row source, Type type);  // To [0, 1]; f32 or f64.
Row Relu(Decoder& d, Row result, Row source);                 // Of a float.

}  // namespace hlocc::sim
