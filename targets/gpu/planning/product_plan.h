// Plans a matrix product in which every warp both fetches slabs and multiplies them, with mma.sync
// or with plain multiply-adds.
#pragma once

#include "targets/gpu/planning/product_tiles.h"

namespace hlocc {

// The threads of a warp along each side of its tile, without tensor cores.
inline constexpr Sides<int64_t> kFmaLanes = {4, 8};

absl::StatusOr<GpuProductPlan> LayOutProduct(const Kernel& kernel, const ProductMatrices& matrices,
                                             const GpuDevice& device, FpMode fp,
                                             const WarpPlan& plan);

}  // namespace hlocc
