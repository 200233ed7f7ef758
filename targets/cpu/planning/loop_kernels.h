// What the planners and emitters of scatters and select-and-scatters must agree on.
#pragma once

#include "lib/ir/module.h"

namespace hlocc {

// Updates may collide, but not if they differ in a dimension that no index moves along. This is
// such a dimension of a scatter's updates, and the most equal parts that it is worth cutting into.
struct ScatterSplit {
  int64_t dimension = 0;
  int64_t parts = 1;
};
ScatterSplit SplitScatter(const Instruction& scatter);

// The dimensions along which the windows of a select-and-scatter hold more than one element, or
// move.
Dims WindowedDims(const Instruction& select_and_scatter);

}  // namespace hlocc
