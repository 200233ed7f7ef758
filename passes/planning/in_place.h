// What a kernel or a loop may write over, once it has its plan.
#pragma once

#include <vector>

#include "lib/ir/module.h"

namespace hlocc {

// The operand that a leaf of an update's or a scatter's result starts as, or null.
const Instruction* OverwrittenOperand(const Instruction& inst, size_t leaf);

// Whether the kernel can change that array where it lies, without seeing its own writes. `is_it`
// tells the operands that are that very array.
bool HidesOverwriting(const Instruction& inst, absl::FunctionRef<bool(const Instruction*)> is_it);

// For each leaf of a kernel's result and each operand, whether the kernel is done with any element
// of the operand by the time that it writes that of the leaf.
std::vector<std::vector<bool>> ReadsBeforeWriting(const Instruction& inst);

// For each leaf of a loop's state, whether the loop writes all of it, a slice in each trip, and
// reads none. The stacked results of a scan are so, and need no initial value.
std::vector<bool> FilledByLoop(const Instruction& loop);

}  // namespace hlocc
