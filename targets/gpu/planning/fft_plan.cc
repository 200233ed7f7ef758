#include "targets/gpu/planning/fft_plan.h"

#include <numeric>

#include "targets/gpu/planning/gpu_request.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {

int64_t FftLinesInBlock(const FftForm& form) {
  return std::clamp<int64_t>(gpu_tuning::kMinFftPointsInBlock / form.points, 1, form.lines);
}

int64_t FftThreads(const FftForm& form) {
  return RoundUp(CeilDiv(FftLinesInBlock(form) * form.points, gpu_tuning::kUsualFftRadix),
                 kWarpSize);
}

std::vector<int64_t> FftPassRadices(int64_t points) {
  std::vector<int64_t> radices;
  while (points % 2 == 0) {
    radices.push_back(std::gcd(points, gpu_tuning::kUsualFftRadix));
    points /= radices.back();
  }
  for (int64_t radix : FftRadices(points)) radices.push_back(radix);
  return radices;
}

// It needs no workspace.
absl::Status PlanFftKernel(const GpuRequest&, KernelPlan&) { return absl::OkStatus(); }

}  // namespace hlocc
