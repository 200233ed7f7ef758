#include "targets/cpu/planning/fft_plan.h"

#include <cmath>

#include "targets/cpu/planning/cpu_request.h"
#include "targets/cpu/planning/tuning.h"
#include "targets/cpu/routines/layout.h"

namespace hlocc {

namespace t = cpu_tuning;

int64_t MaxCpuFftPoints(int64_t lines, ElementType) {
  return lines <= t::kFewFftLines ? t::kMaxFftPointsOfFewLines : t::kMaxFftPoints;
}

int64_t MaxLittleFftPoints(int64_t, ElementType) { return kMaxFftRadix; }

int64_t MinCpuFftColumns(ElementType component) {
  return t::kMinFftColumnsBytes / ByteWidth(component);
}

FftPlan PlanFft(const Instruction& fft, const KernelPlan& kernel) {
  FftPlan plan{{}, FftForm(fft)};
  const int64_t bytes = ByteWidth(ComponentType(fft.type()));
  plan.vector_bytes = PlannedVectorBytes(kernel, bytes);
  plan.lines_per_group = plan.vector_bytes / bytes;
  plan.groups_in_row = CeilDiv(plan.stride, plan.lines_per_group);
  plan.problems = plan.stride > 1 ? plan.lines / plan.stride * plan.groups_in_row
                                  : CeilDiv(plan.lines, plan.lines_per_group);
  int64_t largest_radix = 0;
  for (int64_t radix : FftRadices(plan.points)) largest_radix = std::max(largest_radix, radix);
  plan.work = plan.Reserve((plan.points + 1) * plan.point_bytes());
  plan.pairs = plan.Reserve(largest_radix * plan.point_bytes());
  plan.cycles = static_cast<double>(plan.problems * plan.points) *
                (t::kCyclesToMoveFftPoint + t::kCyclesOfFftLevel * std::log2(plan.points + 1) +
                 static_cast<double>(largest_radix));
  return plan;
}

LibraryPlan PlanFftCall(const Instruction& inst) { return PlanFft(inst, PlanOf(inst)); }

absl::Status PlanFftKernel(const CpuRequest& request, KernelPlan& plan) {
  const Instruction& fft = request.kernel.instruction();
  const FftForm form(fft);
  const int64_t bytes = ByteWidth(ComponentType(fft.type()));
  const int64_t fewest = routines::kNarrowestVectorBytes / bytes;
  int64_t most = routines::kWidestVectorBytes / bytes;
  if (form.stride > 1) {
    most = std::min(most, PowerOfTwoBelow(form.stride));
  } else if (2 * form.points < most) {
    most /= 2;  // The widest version reads a whole vector of each line.
  }
  // A group of columns reads whole lines of the cache. A wider group gains only while it fits the
  // second level, which rows share with their own long runs. None should be half idle.
  const CpuFeatures& features = request.features;
  const int64_t line = t::kCacheLineBytes / (2 * bytes);
  const int64_t room = features.l2_bytes / (form.stride > 1 ? 1 : t::kFftRowsShareOfL2);
  int64_t lanes = features.Lanes(bytes);
  if (form.stride > 1 && features.has_vectors) lanes = std::max(lanes, line);
  if (2 * bytes * lanes * form.points >= room) lanes = std::min(lanes, line);
  lanes = std::clamp(lanes, fewest, most);
  while (lanes > fewest && 2 * form.lines <= lanes) lanes /= 2;
  HLOCC_RETURN_IF_ERROR(PlanLanes(request.given, form.lines, {fewest, lanes, most}, plan));
  TakeNeeds(PlanFft(fft, plan), request.given, plan);
  return absl::OkStatus();
}

}  // namespace hlocc
