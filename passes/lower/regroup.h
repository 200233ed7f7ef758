// Reinterpreting an array's bits as elements of another width.
#pragma once

#include "passes/common/expansion.h"

namespace hlocc {

// The bits of `x` in row-major order, low bits first, as an array of `shape`. One element width
// must divide the other. Uses only shifts and same-width bitcasts.
absl::StatusOr<Instruction*> RegroupBits(Builder& b, Instruction* x, const Shape& shape);

}  // namespace hlocc
