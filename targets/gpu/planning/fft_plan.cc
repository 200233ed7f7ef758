#include "targets/gpu/planning/fft_plan.h"

#include "targets/gpu/planning/gpu_request.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {

int64_t FftLinesInBlock(const FftForm& form) {
  return std::clamp<int64_t>(gpu_tuning::kMinFftPointsInBlock / form.points, 1, form.lines);
}

// It needs no workspace.
absl::Status PlanFftKernel(const GpuRequest&, KernelPlan&) { return absl::OkStatus(); }

}  // namespace hlocc
