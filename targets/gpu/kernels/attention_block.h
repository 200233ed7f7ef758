// What the parts of attention's emitter share: the plan, and where a thread is in it.
//
// A warp's part of a matrix is spread over its threads as the tensor cores leave their sums. Of
// each 8 x 8 square, thread 4 * g + t has a pair: columns 2 * t and 2 * t + 1 of row g.
#pragma once

#include "targets/gpu/kernels/gpu_function.h"
#include "targets/gpu/planning/attention_plan.h"

namespace hlocc {

inline constexpr int64_t kSquare = 8;
inline constexpr int kPair = 2;

// A thread's pairs, by the row of squares and then the column. Each is a vector in register form,
// or a scalar that stands for both elements.
using Pairs = std::vector<Values>;

struct AttentionBlock {
  AttentionBlock(GpuFunction& function, const AttentionForm& form, const AttentionLayout& layout,
                 IndexExpr batch, IndexExpr tile);

  int64_t row_squares() const { return layout.rows / kSquare; }
  int64_t key_squares() const { return layout.keys / kSquare; }
  // The first line of the warp's row of squares `i` in the tile. Warps take turns, two at a time.
  IndexExpr FirstRow(int64_t i) const {
    return ((warp + i / 2 * layout.warps) * 2 + i % 2) * kSquare;
  }
  // The thread's row in that, and the first key of its pair in square `j` of a slab. Either may lie
  // past the end.
  IndexExpr Row(int64_t i) const { return tile * layout.tile_rows() + FirstRow(i) + line; }
  IndexExpr Key(const IndexExpr& slab, int64_t j) const {
    return slab * layout.keys + quarter * kPair + j * kSquare;
  }
  Pairs Zeros(int64_t columns) const;  // In f32.

  GpuFunction& f;
  const AttentionForm& form;
  const AttentionLayout& layout;
  IndexExpr batch;
  IndexExpr tile;
  IndexExpr warp;
  IndexExpr lane;
  IndexExpr line;     // g
  IndexExpr quarter;  // t
};

// Each lane of each.
Values ScalarsOf(llvm::IRBuilder<>& b, const Values& vectors);

}  // namespace hlocc
