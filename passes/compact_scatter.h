// A scatter of a few updates into a large array, as one among just the windows that they touch:
//
//   old = gather(x, indices)                  a window for each update
//   new = scatter(old, leaders, updates)      those for one place all go to one of them, their
//   leader result = x with gather(new, leaders) written at the indices
//
// The middle scatter has no more elements than updates, so it can be converted to another type at a
// cost in proportion to those.
#pragma once

#include <absl/functional/function_ref.h>

#include "lib/ir/builder.h"

namespace hlocc {

// Null if two windows can overlap without being the same. `replace` gives what stands for the
// middle scatter.
Instruction* CompactScatter(Builder& b, const Instruction& scatter,
                            absl::FunctionRef<Instruction*(const Instruction&)> replace);

}  // namespace hlocc
