#include "targets/gpu/planning/gpu_request.h"

namespace hlocc {

absl::Status PlanAttentionKernel(const GpuRequest&, KernelPlan&) {
  return Error("no kernel has this kind");
}

}  // namespace hlocc
