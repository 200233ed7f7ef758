#include "targets/cpu/planning/fft_plan.h"

#include <cmath>

#include "targets/cpu/planning/tuning.h"
#include "targets/cpu/routines/layout.h"

namespace hlocc {

namespace t = cpu_tuning;

int64_t MaxCpuFftPoints(int64_t lines, ElementType) {
  return lines <= t::kFewFftLines ? t::kMaxFftPointsOfFewLines : t::kMaxFftPoints;
}

int64_t MaxLittleFftPoints(int64_t, ElementType) { return kMaxFftRadix; }

int64_t MinCpuFftColumns(ElementType component) {
  return routines::kVectorBytes / ByteWidth(component);
}

FftPlan PlanFft(const Instruction& fft) {
  FftPlan plan{{}, FftForm(fft)};
  plan.lines_per_group = MinCpuFftColumns(ComponentType(fft.type()));
  plan.groups_in_row = CeilDiv(plan.stride, plan.lines_per_group);
  plan.problems = plan.stride > 1 ? plan.lines / plan.stride * plan.groups_in_row
                                  : CeilDiv(plan.lines, plan.lines_per_group);
  constexpr int64_t kPointBytes = int64_t{2} * routines::kVectorBytes;
  int64_t largest_radix = 0;
  for (int64_t radix : FftRadices(plan.points)) largest_radix = std::max(largest_radix, radix);
  plan.work = plan.Reserve((plan.points + 1) * kPointBytes);
  plan.pairs = plan.Reserve(largest_radix * kPointBytes);
  plan.cycles = static_cast<double>(plan.problems * plan.points) *
                (t::kCyclesToMoveFftPoint + t::kCyclesOfFftLevel * std::log2(plan.points + 1) +
                 static_cast<double>(largest_radix));
  return plan;
}

LibraryPlan PlanFftCall(const Instruction& inst) { return PlanFft(inst); }

}  // namespace hlocc
