#include "targets/gpu/sim/tensor_map.h"

#include <algorithm>

#include "targets/gpu/sim/driver.h"

namespace hlocc::sim {

uint32_t TensorMap::ElementSize() const {
  static constexpr uint32_t kSizes[kElements] = {1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4};
  return kSizes[element];
}

std::string TensorMap::Flaw() const {
  if (last_axis >= kMaxRank) return "its rank is not 1 to 5";
  if (element >= kElements) return "its element type is unknown";
  if (swizzle > 3) return "its swizzle is unknown";
  if (interleave != 0) return "the simulator has no interleaved layouts";
  if (fills_with_nan > (element >= kF16 ? 1 : 0)) return "its elements cannot have that fill";
  if (address % 16 != 0) return "its address is not a multiple of 16";
  for (uint32_t axis = 0; axis <= last_axis; ++axis) {
    if (sizes[axis] == 0) return Format("axis {} is empty", axis);
    if (box[axis] - 1 >= 256) return Format("its box has {} elements on axis {}", box[axis], axis);
    if (steps[axis] - 1 >= 8)
      return Format("its element stride is {} on axis {}", steps[axis], axis);
    if (axis > 0 && (strides[axis - 1] % 16 != 0 || strides[axis - 1] >> 40 != 0)) {
      return Format("axis {} has a stride of {} bytes, and not a multiple of 16 below 2^40", axis,
                    strides[axis - 1]);
    }
  }
  const uint32_t row = box[0] * ElementSize();
  if (row % 16 != 0) return Format("a row of its box has {} bytes, and not a multiple of 16", row);
  if (swizzle != 0 && row > 16 << swizzle) {
    return Format("a row of its box has {} bytes, and its swizzle only {}", row, 16 << swizzle);
  }
  return "";
}

void Driver::cuTensorMapEncodeTiled(CUtensorMap* result, CUtensorMapDataType element, unsigned rank,
                                    void* address, const uint64_t* sizes, const uint64_t* strides,
                                    const uint32_t* box, const uint32_t* steps,
                                    CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                    CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
  Current();
  using enum TensorMap::Element;
  // The host numbers them in another order.
  static constexpr TensorMap::Element kOfHost[] = {
      kU8, kU16, kU32, kS32, kU64, kS64, kF16, kF32, kF64, kBf16, kF32Flushed, kTf32, kTf32Flushed};
  TensorMap map = {.address = reinterpret_cast<uintptr_t>(address),
                   .last_axis = rank - 1,
                   .element = element < kElements ? kOfHost[element] : kElements,
                   .interleave = interleave,
                   .swizzle = swizzle,
                   .fills_with_nan = fill};
  for (unsigned axis = 0; axis < rank && rank <= TensorMap::kMaxRank; ++axis) {
    const uint64_t size = (&Out(sizes))[axis];
    if (size > uint64_t{1} << 32) Fail(Code::kInvalidValue, "axis {} is too long", axis);
    map.sizes[axis] = std::min<uint64_t>(size, UINT32_MAX);  // No coordinate is so large.
    map.box[axis] = (&Out(box))[axis];
    map.steps[axis] = (&Out(steps))[axis];
    if (axis > 0) map.strides[axis - 1] = (&Out(strides))[axis - 1];
  }
  if (const std::string flaw = map.Flaw(); !flaw.empty()) {
    Fail(Code::kInvalidValue, "cannot make the tensor map: {}", flaw);
  }
  Out(result) = map;
}

}  // namespace hlocc::sim
