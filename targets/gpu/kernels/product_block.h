// What the parts of the product's emitter share: the plan, and where a block is in it.
#pragma once

#include "targets/gpu/kernels/product_shared_tile.h"
#include "targets/gpu/planning/product_tiles.h"

namespace hlocc {

struct ProductBlock {
  GpuFunction& f;
  const ProductMatrices& matrices;
  const GpuProductPlan& plan;
  IndexExpr split;
  IndexExpr batch;
  Sides<IndexExpr> origin;  // Of its tile.

  // Where its part of the depth starts.
  IndexExpr FirstDepth() const { return split * (plan.slabs * plan.slab_depth); }

  // The run of a side's source that starts `across` into the tile and `depth` into the block's
  // part, with guards also for the ends of the matrix. The index has the first `index_lanes` of the
  // run.
  Read ReadRun(int side, const IndexExpr& across, const IndexExpr& depth, int run_lanes,
               int index_lanes) const;
};

// Number `item` of the tiles and their splits.
ProductBlock PlaceBlock(GpuFunction& f, const ProductMatrices& matrices, const GpuProductPlan& plan,
                        const IndexExpr& item);

// Runs `inside`, which adds terms to the first `count` of `sums`, on sums that start from zero.
// Then adds the earlier ones, which unless `in_registers` have waited in local memory.
void SumInBlock(llvm::IRBuilder<>& b, Values& sums, size_t count, bool in_registers,
                absl::FunctionRef<void()> inside);

// Tells ptxas not to unroll the loop that has just ended.
void KeepRolled(llvm::IRBuilder<>& b);

}  // namespace hlocc
