// A tensor map tells a bulk copy how an array lies in global memory, and what box of it to move.
// Its 128 bytes are opaque to programs, so this layout is the simulator's own. Each field holds
// what `tensormap.replace` takes, and zeros are a valid start.
#pragma once

#include <cstdint>
#include <string>

namespace hlocc::sim {

struct TensorMap {
  static constexpr int kMaxRank = 5;
  enum Element : uint32_t {
    kU8,
    kU16,
    kU32,
    kS32,
    kU64,
    kS64,
    kF16,
    kF32,
    kF32Flushed,
    kF64,
    kBf16,
    kTf32,
    kTf32Flushed,
    kElements
  };

  uint64_t address;
  uint64_t unused;                 // CUTLASS clears a bit here.
  uint64_t strides[kMaxRank - 1];  // In bytes, of all axes but the first.
  uint32_t sizes[kMaxRank];
  uint32_t box[kMaxRank];
  uint32_t steps[kMaxRank];  // Of every so many elements of the box, one is moved.
  uint32_t last_axis;
  Element element;
  uint32_t interleave;
  uint32_t swizzle;  // 0 for none; 1, 2 and 3 for 32, 64 and 128 bytes.
  uint32_t fills_with_nan;

  uint32_t ElementSize() const;
  // Why no copy can use it; empty if one can.
  std::string Flaw() const;
};
static_assert(sizeof(TensorMap) == 128);

}  // namespace hlocc::sim
