// Prepares steps for a resident kernel (resident_kernel.h).
#pragma once

#include "passes/planning/program_plan.h"

namespace hlocc {

// Replaces each loop's alternation between two buffers by a copy, so that every address is fixed.
void RemoveAlternations(PlanSteps& steps);

// Moves as many arrays of each outermost loop as fit in `budget` bytes to kShared, smallest first,
// with copies of its state before and after it. Returns the bytes that it used.
int64_t MoveLoopsToSharedMemory(PlanSteps& steps, int64_t budget);

}  // namespace hlocc
