// From the sums of a product to the kernel's outputs.
//
// A thread's sums are scattered over the tile, and there are up to 128 of them. They go through
// shared memory, so that the epilogue is one loop in which a warp reads and writes whole lines.
#pragma once

#include "targets/gpu/kernels/product_multiplier.h"

namespace hlocc {

// Whether any of a thread's sums may have been spoilt by a convolution's padding.
llvm::Value* NeedsRepair(const ProductBlock& block, const Values& sums);

// A block's tile of sums, or a part of it, in one stage of `tile`. That has the type of the sums,
// or else of the product.
struct StagedSums {
  const ProductBlock& block;
  SharedTile& tile;
  IndexExpr stage;
  Sides<IndexExpr> origin;  // In the block's tile.
  Sides<Spread> spread;     // In the part.

  void Store(const Values& sums) const;
  // Where `needed`, computes again those of the thread's sums that are NaN.
  void RepairPadding(llvm::Value* needed) const;
  // Once all of `team` have stored theirs: writes the outputs, or else the block's part of
  // `partials`.
  void Write(const Share& team, const std::optional<ScratchArray>& partials) const;
};

// Appends the launch that adds the partial sums in order, and writes the outputs.
void FinishSplits(GpuJob& job, const ProductMatrices& matrices, const ScratchArray& partials);

}  // namespace hlocc
