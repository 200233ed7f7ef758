// How a warp multiplies its part of a slab, a step of the depth at a time. The operands of a step
// are loaded into registers, as fragments, while the step before it is multiplied.
#pragma once

#include <memory>

#include "targets/gpu/kernels/product_block.h"

namespace hlocc {

// The rows, or the columns, of the tile whose sums a thread holds. The threads of a warp take
// turns, with a run of neighbours each.
struct Spread {
  IndexExpr warp_origin;
  IndexExpr lane;
  int64_t lanes = 1;
  int run = 1;
  int64_t count = 1;

  IndexExpr At(IndexContext& context, const IndexExpr& i) const {
    return warp_origin + (context.FloorDiv(i, run) * lanes + lane) * run + context.Mod(i, run);
  }
};

class WarpMultiplier {
 public:
  // What the loop over slabs needs to know of it.
  struct Layout {
    int64_t steps = 1;  // In a slab.
    // A thread's sums are those of each of its rows with each of its columns, in row-major order.
    Sides<Spread> spread;
    Sides<BankPattern> operand_banks;
    BankPattern sum_banks;  // When each thread stores a run of its columns.
  };

  virtual ~WarpMultiplier() = default;

  const Layout& layout() const { return layout_; }

  // Replaces a side's fragments for the step before with those for `step`.
  virtual void Load(int side, SharedTile& ring, const IndexExpr& stage, int64_t step,
                    Values& fragments) = 0;
  virtual void Multiply(int64_t step, const Sides<Values>& fragments, Values& sums) = 0;

 protected:
  Layout layout_;
};

// `warp` is where the warp's part starts in the tile.
std::unique_ptr<WarpMultiplier> MakeFmaMultiplier(const ProductBlock& block,
                                                  const Sides<IndexExpr>& warp);
std::unique_ptr<WarpMultiplier> MakeMmaMultiplier(const ProductBlock& block,
                                                  const Sides<IndexExpr>& warp);

}  // namespace hlocc
