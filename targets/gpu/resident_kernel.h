// A resident kernel is one thread block that runs a part of a plan by itself: small kernels,
// copies, loops and branches, with a barrier where there would have been a launch. A scan or an ODE
// solver with a small state is then one launch, however many steps it takes.
//
// Each kernel is emitted as usual, but as a function that takes the number of its block. While a
// loop runs, its small arrays live in shared memory.
#pragma once

#include <span>

#include "targets/gpu/launch_plan.h"

namespace hlocc {

// The launch that does what `steps` do, of which none is a launch or runs on the host.
PlanStep EmitResidentKernel(std::span<const PlanStep> steps, GpuKernelTable& kernels);

}  // namespace hlocc
