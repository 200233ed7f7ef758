// From the sums of a product to the kernel's outputs.
//
// A thread's sums are scattered over the tile, and there are up to 128 of them. They go through
// shared memory, so that the epilogue is one loop in which a warp reads and writes whole lines.
#pragma once

#include "targets/gpu/kernels/product_multiplier.h"

namespace hlocc {

// Writes the outputs, or else the block's part of `partials`.
void FinishTile(const ProductBlock& block, const WarpMultiplier::Layout& layout, const Values& sums,
                const std::optional<ScratchArray>& partials);

// Appends the launch that adds the partial sums in order, and writes the outputs.
void FinishSplits(GpuJob& job, const ProductMatrices& matrices, const ScratchArray& partials);

}  // namespace hlocc
