// How the work of a library routine (lib/ir/kernel_kinds.def) divides.
#pragma once

#include <cstdint>
#include <utility>

#include "lib/ir/kernel_plan.h"

namespace hlocc {

struct LibraryPlan {
  int64_t problems = 1;       // Independent pieces of work, such as rows to sort.
  int64_t scratch_bytes = 0;  // For one worker.
  double cycles = 0;          // A rough cost of all problems together, in one step.
  // All problems take a step before any takes the next. What they share lasts through the steps.
  int64_t steps = 1;
  int64_t shared_bytes = 0;

  // Adds a piece to the scratch, and returns its offset.
  int64_t Reserve(int64_t bytes) {
    return std::exchange(scratch_bytes, scratch_bytes + RoundUp(bytes, 64));
  }
};

#define HLOCC_KERNEL(Name, spelling)
#define HLOCC_LIBRARY_KERNEL(Name, spelling, condition) \
  LibraryPlan Plan##Name##Call(const Instruction& inst);
#include "lib/ir/kernel_kinds.def"

// The one of those that `kind` names.
LibraryPlan PlanLibraryCall(KernelKind kind, const Instruction& inst);
// The same for any kernel that has its plan. One that is no routine takes a single step.
LibraryPlan StepsOf(const Instruction& kernel);

// The plan of a sort or an fft has one loop, whose lanes say which version of its routines runs.
struct LaneChoice {
  int64_t fewest;
  int64_t best;
  int64_t most;
};
// Gives `plan` that loop, over `extent` points, with the lanes that are given or else the best.
absl::Status PlanLanes(const KernelPlan& given, int64_t extent, LaneChoice lanes, KernelPlan& plan);
// The version for lanes of that size. Tasks are assigned earlier, and go by the middle one.
int64_t PlannedVectorBytes(const KernelPlan& plan, int64_t lane_bytes);
// Gives `plan` the routine's scratch, and unless its tasks are binding, none that has no problem.
void TakeNeeds(const LibraryPlan& routine, const KernelPlan& given, KernelPlan& plan);

}  // namespace hlocc
