// The GPU's planners, one for each kind of kernel.
#pragma once

#include "passes/planning/plan_request.h"
#include "targets/gpu/planning/gpu_device.h"

namespace hlocc {

struct GpuRequest : PlanRequest {
  GpuDevice device;  // For a resident kernel, it has one block to fill.
  FpMode fp;
};

// The workspace is device memory through which one launch of a kernel passes results to the next.
using WorkspaceLayout = ScratchLayout<kCacheLineBytes>;

#define HLOCC_KERNEL(Name, spelling) \
  absl::Status Plan##Name##Kernel(const GpuRequest& request, KernelPlan& plan);
#include "lib/ir/kernel_kinds.def"

}  // namespace hlocc
