#include "targets/cpu/planning/cpu_request.h"

namespace hlocc {

absl::Status PlanAttentionKernel(const CpuRequest&, KernelPlan&) {
  return Error("a CPU takes attention apart");
}

}  // namespace hlocc
