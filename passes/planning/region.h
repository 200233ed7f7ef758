// The part of a kernel's iteration space that a tile covers.
#pragma once

#include "lib/analysis/index_expr.h"

namespace hlocc {

struct Region {
  Index origin;  // Empty for the whole space.
  Dims sizes;

  Index At(Index point) const;
  // A region like this one for a planner, which has a context of its own.
  Region In(IndexContext& context) const;
};

// `sizes` with 1 in place of each of `dims`.
Dims Collapse(Dims sizes, const Dims& dims);

}  // namespace hlocc
