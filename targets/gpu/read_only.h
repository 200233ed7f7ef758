// A load from memory that nothing writes during the launch can go through the read-only cache, and
// ptxas may move it above stores, so that several are in flight at once. Whether two of a kernel's
// pointers overlap is known only from the plan.
#pragma once

#include "targets/gpu/launch_plan.h"

namespace hlocc {

// Marks each parameter that its kernel only loads from, and that in no launch overlaps one that the
// kernel may write. Finds more once calls are inlined.
void MarkReadOnlyArrays(llvm::Module& ir, const LaunchPlan& plan);

}  // namespace hlocc
