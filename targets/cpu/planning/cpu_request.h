// The CPU's planners, one for each kind of kernel.
#pragma once

#include "lib/analysis/arena.h"
#include "passes/planning/plan_request.h"
#include "targets/host/cpu_features.h"

namespace hlocc {

struct CpuRequest : PlanRequest {
  const CpuFeatures& features;
  bool reads_memory;  // As ReadsMemory says of the kernel's computation.
};

// In the memory of the worker that runs a task.
using WorkerLayout = ScratchLayout<kArenaAlignment>;

// `plan` has its tasks.
#define HLOCC_KERNEL(Name, spelling) \
  absl::Status Plan##Name##Kernel(const CpuRequest& request, KernelPlan& plan);
#include "lib/ir/kernel_kinds.def"

}  // namespace hlocc
