// What `mma` and `wgmma` share: they compute in doubles, which hold every element exactly.
#pragma once

#include <algorithm>
#include <cstdint>

#include "targets/gpu/sim/floats.h"

namespace hlocc::sim {

// Calls `use` with the function that gives the value of a word's low bits, as a `type`.
template <typename Use>
void WithElementReader(Type type, Use use) {
  if (type == kF16) return use([](uint32_t a) { return F16ToFloat(a); });
  if (type == kBf16) return use([](uint32_t a) { return Bf16ToFloat(a); });
  if (type == kF32) return use([](uint32_t a) { return FloatOf(a); });
  if (type.kind == Type::kTf32) return use([](uint32_t a) { return FloatOf(a & ~0x1FFFu); });
  if (type.kind == Type::kE4m3) return use([](uint32_t a) { return E4m3ToFloat(a); });
  if (type.kind == Type::kE5m2) return use([](uint32_t a) { return E5m2ToFloat(a); });
  if (type.bits == 32) return use([](uint32_t a) { return static_cast<int32_t>(a); });
  if (type.is_signed()) return use([](uint32_t a) { return static_cast<int8_t>(a); });
  use([](uint32_t a) { return static_cast<uint8_t>(a); });
}

// The bits of an f32, f16 or s32 sum.
inline uint32_t RoundedSum(double sum, Type type, bool saturate) {
  if (type == kF32) return BitsOf(Canonical(static_cast<float>(sum)));
  if (type == kF16) return Narrowed(RoundToOdd(sum), kF16, kNearestEven);
  return static_cast<int64_t>(saturate ? std::clamp<double>(sum, INT32_MIN, INT32_MAX) : sum);
}

}  // namespace hlocc::sim
