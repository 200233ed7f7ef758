// The ops that apply a computation to elements, as loops that can hold any computation.
#pragma once

#include "lib/ir/builder.h"

namespace hlocc {

// Replaces a map, reduce, reduce-window, scatter, select-and-scatter or sort.
Instruction* LoopOverElements(Builder& b, const Instruction& inst);

}  // namespace hlocc
