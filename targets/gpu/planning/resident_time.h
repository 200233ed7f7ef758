// How long a resident kernel runs, in estimated microseconds.
//
// Where a GPU also drives a display, the system ends a kernel after about two seconds. So a long
// resident kernel runs in slices (resident_kernel.h). They are cut by this estimate rather than by
// the device's clock, because then the host knows ahead how many launches a counted loop needs.
#pragma once

#include "lib/analysis/kernel.h"
#include "passes/planning/program_plan.h"

namespace hlocc {

// In the units of ElementCost. It stops growing far past what a resident kernel may have.
int64_t ResidentWork(const Kernel& kernel);

int64_t CountLoops(const PlanStep& step);
int64_t CountLoops(const PlanSteps& steps);

// Of one trip, without the loops inside it.
int64_t MicrosecondsOfTrip(const PlanStep& loop);

// The most slices that the loops among `steps` take. Nothing if only the device can tell.
std::optional<int64_t> CountSlices(const PlanSteps& steps);

}  // namespace hlocc
