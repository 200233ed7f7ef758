// What the planner and the emitter of a select-and-scatter must agree on.
#pragma once

#include "lib/ir/module.h"

namespace hlocc {

// The dimensions along which the windows of a select-and-scatter hold more than one element, or
// move.
Dims WindowedDims(const Instruction& select_and_scatter);

}  // namespace hlocc
