// A resident kernel is one thread block that runs a part of a plan by itself: small kernels,
// copies, loops and branches, with a barrier where there would have been a launch. A scan or an ODE
// solver with a small state is then one launch for many thousands of steps.
//
// Each kernel is emitted as usual, but as a function that takes the number of its block. While a
// loop runs, its small arrays live in shared memory.
//
// A kernel that may run for long does so in slices (resident_time.h). When its time is up it pauses
// before the next trip of whichever loop it is in, and saves that loop's number, its counters and
// its shared memory. The next launch skips every step on the way back to that loop. Such a kernel
// has two scalars: whether it resumes, and whether it may run on to its end without a pause.
#pragma once

#include <span>

#include "targets/gpu/launch_plan.h"

namespace hlocc {

// The launch that does what `steps` do, of which none is a launch or runs on the host. After it
// comes a loop of further launches, if there may be more slices than one.
PlanSteps EmitResidentKernel(std::span<const PlanStep> steps, GpuKernelTable& kernels,
                             LaunchPlan& plan);

}  // namespace hlocc
