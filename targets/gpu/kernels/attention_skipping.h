// What a block of attention concludes from the bounds of its tiles (attention_bounds.h), before it
// walks them. Every warp finds the same, with a lane for each slab.
#pragma once

#include "targets/gpu/kernels/attention_block.h"

namespace hlocc {

// Two i32.
struct SlabRange {
  llvm::Value* begin;
  llvm::Value* end;

  llvm::Value* Has(LoopBuilder& loops, const IndexExpr& slab) const;
};

struct VisibleSlabs {
  SlabRange needed;     // All others are hidden.
  SlabRange open;       // Some in which no mask hides anything.
  Values hidden_terms;  // For each fold, if it is a maximum: a bound on those of hidden slabs.
};

VisibleSlabs FindVisibleSlabs(const AttentionBlock& block);

// The tile for a block's `turn` in the batch of `first`, which is at tile 0. If that does not see
// the last slab, as under a causal mask, tiles are likely to grow longer, and are taken in reverse.
IndexExpr LongestFirst(const AttentionBlock& first, const IndexExpr& turn);

}  // namespace hlocc
