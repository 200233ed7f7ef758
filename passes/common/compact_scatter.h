// Scatters of a few updates into a large array, in terms of just the windows that they touch. Each
// update gets a row of a small matrix, and all those for one place are scattered into the row of
// one of them, their leader. What is then done with the matrix costs in proportion to the updates.
#pragma once

#include <absl/functional/function_ref.h>

#include "lib/ir/builder.h"

namespace hlocc {

// Whether any two of its windows are the same or apart, as the functions below need.
bool HasWholeWindows(const Instruction& scatter);

// The same result, from
//
//   rows = scatter(gather(x, indices), leaders, updates)
//   x with gather(rows, leaders) written at the indices
//
// where `replace` gives what stands for the scatter into the rows.
Instruction* CompactScatter(Builder& b, const Instruction& scatter,
                            absl::FunctionRef<Instruction*(const Instruction&)> replace);

// The updates of a scatter that adds to zeros, with the whole sum for each place in its leader, and
// 0 in the others.
Instruction* MergedUpdates(Builder& b, const Instruction& scatter);

}  // namespace hlocc
