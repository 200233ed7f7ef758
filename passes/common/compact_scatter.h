// Scatters of a few updates into a large array, in terms of just the windows that they touch. Each
// update gets a row of a small matrix, and all those for one place are scattered into the row of
// one of them, their leader. What is then done with the matrix costs in proportion to the updates.
#pragma once

#include <absl/functional/function_ref.h>

#include "lib/ir/builder.h"

namespace hlocc {

// Gives what stands for a scatter into rows.
using RowScatter = absl::FunctionRef<Instruction*(const Instruction&)>;

// Whether any two of its windows are the same or apart.
bool HasWholeWindows(const Instruction& scatter);
// How many windows that are apart its indices can choose.
int64_t CountPlaces(const Instruction& scatter);

// The same result, from
//
//   rows = scatter(gather(x, indices), leaders, updates)
//   x with gather(rows, leaders) written at the indices
//
// Windows that can partly overlap meet in a strip instead, from which the gaps are left out.
Instruction* CompactScatter(Builder& b, const Instruction& scatter, RowScatter replace);

// The same result, with rows only for the places that get over `limit` updates, which are few. A
// copy of `scatter` does the rest. It needs whole windows, and makes a table of all the places.
Instruction* SetCrowdedAside(Builder& b, const Instruction& scatter, int64_t limit,
                             RowScatter replace);

// A pred that is true if an element gets over `limit` updates, and seldom if none gets near that.
// It costs in proportion to the indices.
Instruction* MayBeCrowded(Builder& b, const Instruction& scatter, int64_t limit);

// The updates of a scatter that adds whole windows to zeros, with the sum for each place in its
// leader, and 0 in the others.
Instruction* MergedUpdates(Builder& b, const Instruction& scatter);

}  // namespace hlocc
