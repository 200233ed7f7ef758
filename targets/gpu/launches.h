// Turns the kernels of a plan into launches.
#pragma once

#include "targets/gpu/launch_plan.h"

namespace hlocc {

// Replaces every kKernel step. Those that are marked resident share launches with their neighbours
// and with the loops, branches and small copies among them.
PlanSteps EmitLaunches(PlanSteps steps, GpuKernelTable& kernels);

}  // namespace hlocc
