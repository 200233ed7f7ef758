// What a tile fusion keeps in a thread block's shared memory: a tile of each array that only its
// kernels use, and of each input that several of them read.
#pragma once

#include "passes/planning/tiling.h"
#include "targets/gpu/planning/gpu_device.h"

namespace hlocc {

// The elements of a kernel, or the steps of all elements of its longest fold.
int64_t PointsOf(const Kernel& kernel);

// Nothing if the fusion, which must be a valid tiling, cannot run as a block for each tile.
std::optional<TileMemory> PlanBlockMemory(const Instruction& fusion, const GpuDevice& device);

}  // namespace hlocc
