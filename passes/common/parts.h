// A dimension cut into equal parts, which tasks can share. Their number depends only on the shape,
// so the bits of a result do not depend on the threads.
#pragma once

#include "lib/ir/builder.h"

namespace hlocc {

struct Parts {
  int64_t count;
  int64_t length;

  // About `wanted` of them. With `may_pad`, the last may pass the end; otherwise some may be left.
  static Parts Of(int64_t size, int64_t wanted, bool may_pad = false);

  int64_t end() const { return count * length; }

  // `x` with dimension `dim` as two, of the parts and within each. What they lack is `padding`.
  Instruction* Cut(Builder& b, Instruction* x, int64_t dim, Instruction* padding = nullptr) const;
  Instruction* Rest(Builder& b, Instruction* x, int64_t dim) const {
    return b.SliceInDim(x, dim, end(), x->dims()[dim]);
  }
};

// The numbers that `dims` have once `dim` is cut; `dim` itself becomes the inner of the two.
Dims AfterCut(Dims dims, int64_t dim);

}  // namespace hlocc
