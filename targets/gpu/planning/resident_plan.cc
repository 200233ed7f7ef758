#include "targets/gpu/planning/resident_plan.h"

#include "passes/planning/tiling.h"
#include "targets/gpu/planning/gpu_device.h"
#include "targets/gpu/planning/resident_time.h"
#include "targets/gpu/planning/shared_state.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = gpu_tuning;

// Of a resident kernel.
struct Size {
  int64_t arrays = 0;  // That its steps name.
  int64_t kernels = 0;

  Size operator+(Size other) const { return {arrays + other.arrays, kernels + other.kernels}; }
  bool IsBelow(Size limit) const { return arrays < limit.arrays && kernels < limit.kernels; }
};

constexpr Size kMaxSeries = {t::kMaxSeriesArrays, t::kMaxSeriesKernels};
constexpr Size kMaxLoop = {t::kMaxLoopArrays, t::kMaxLoopKernels};

int64_t KernelsIn(const Instruction& inst) {
  return std::max<int64_t>(std::ssize(TileMembers(inst)), 1);
}

// Nothing if the step cannot be resident.
std::optional<Size> ResidentSize(const PlanStep& step) {
  const bool is_kernel = step.kind == PlanStep::kKernel;
  if (step.kind == PlanStep::kHost || (is_kernel && !PlanOf(*step.instruction).resident) ||
      (step.kind == PlanStep::kCopy && step.arrays[0].bytes > t::kMaxResidentCopyBytes) ||
      std::ranges::any_of(step.alternations, [](auto& array) {
        return array.home.bytes > t::kMaxResidentCopyBytes;
      })) {
    return std::nullopt;
  }
  Size size{std::ssize(step.arrays), is_kernel ? KernelsIn(*step.instruction) : 0};
  for (const PlanSteps& steps : step.inner) {
    for (const PlanStep& inner : steps) {
      const std::optional<Size> its = ResidentSize(inner);
      if (!its) return std::nullopt;
      size = size + *its;
    }
  }
  return size.IsBelow(kMaxLoop) ? std::optional(size) : std::nullopt;
}

int64_t LoopDepth(const PlanSteps& steps) {
  int64_t depth = 0;
  for (const PlanStep& step : steps) {
    for (const PlanSteps& inner : step.inner)
      depth = std::max(depth, LoopDepth(inner) + (step.kind == PlanStep::kLoop ? 1 : 0));
  }
  return depth;
}

}  // namespace

std::vector<Series> SplitIntoSeries(const PlanSteps& steps) {
  std::vector<Series> all;
  for (auto step = steps.begin(); step != steps.end();) {
    auto end = step;
    Size size;
    for (; end != steps.end() && size.IsBelow(kMaxSeries); ++end) {
      const std::optional<Size> next = ResidentSize(*end);
      if (!next) break;
      size = size + *next;
    }
    const bool is_resident =
        size.kernels > 0 && (end - step > 1 || step->kind != PlanStep::kKernel);
    if (!is_resident) end = step + 1;
    all.push_back({{step, end}, is_resident});
    step = end;
  }
  return all;
}

ResidentLayout::ResidentLayout(std::span<const PlanStep> series, bool shares_state)
    : steps(series.begin(), series.end()) {
  RemoveAlternations(steps);
  state_bytes = MoveLoopsToSharedMemory(steps, shares_state ? t::kSharedStateBytes : 0);
  slices = CountSlices(steps);
  ForEachStep(steps, [&](const PlanStep& step) {
    if (step.kind == PlanStep::kKernel)
      workspace_bytes = std::max(workspace_bytes, PlanOf(*step.instruction).scratch_bytes);
  });
  if (slices == 1) return;
  auto reserve = [&](int64_t bytes) {
    const PlanArray array{PlanArray::kWorkspace, 0, RoundUp(workspace_bytes, kGpuVectorBytes),
                          bytes};
    workspace_bytes = array.offset + bytes;
    return array;
  };
  saved = {.is_paused = reserve(1), .loop = reserve(sizeof(int32_t))};
  for (int64_t depth = LoopDepth(steps); depth > 0; --depth)
    saved->counters.push_back(reserve(sizeof(int64_t)));
  saved->shared = reserve(state_bytes);
}

}  // namespace hlocc
