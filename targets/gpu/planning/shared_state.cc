#include "targets/gpu/planning/shared_state.h"

#include <absl/functional/function_ref.h>

#include "targets/gpu/planning/gpu_device.h"

namespace hlocc {
namespace {

using Visit = absl::FunctionRef<void(PlanArray& array, bool is_written)>;

void ForEachArray(PlanStep& step, Visit visit) {
  const int64_t read = step.kind == PlanStep::kKernel ? step.instruction->operand_count()
                       : step.kind == PlanStep::kCopy ? 1
                                                      : std::ssize(step.arrays);
  for (int64_t i = 0; i < std::ssize(step.arrays); ++i) visit(step.arrays[i], i >= read);
  for (Alternation& array : step.alternations) {
    visit(array.home, true);
    visit(array.spare, true);
  }
  for (PlanArray& array : step.state) visit(array, false);
  for (PlanSteps& steps : step.inner) {
    for (PlanStep& inner : steps) ForEachArray(inner, visit);
  }
}

PlanStep Copy(const PlanArray& from, const PlanArray& to) {
  return {PlanStep::kCopy, nullptr, {from, to}};
}

// Memory that a loop uses: one array of its state, or temporaries that overlap each other.
struct Range {
  PlanArray whole;
  bool is_state = false;
  bool is_written = false;
  std::optional<int64_t> shared_offset;

  bool Holds(const PlanArray& array) const {
    return array.buffer == whole.buffer && array.index == whole.index &&
           array.offset >= whole.offset && array.offset < whole.offset + whole.bytes;
  }
};

std::vector<Range> RangesOf(PlanStep& loop, const std::vector<PlanArray>& state) {
  std::vector<Range> uses;
  ForEachArray(loop, [&](const PlanArray& array, bool is_written) {
    const bool is_state = Contains(state, array);
    if (array.bytes > 0 && (is_state || array.buffer == PlanArray::kScratch)) {
      uses.push_back({array, is_state, is_written});
    }
  });
  std::ranges::stable_sort(uses, {}, [](const Range& range) {
    return std::tuple(range.whole.buffer, range.whole.index, range.whole.offset);
  });
  std::vector<Range> ranges;
  for (const Range& use : uses) {
    if (ranges.empty() || !ranges.back().Holds(use.whole)) ranges.push_back(use);
    Range& range = ranges.back();
    range.whole.bytes =
        std::max(range.whole.bytes, use.whole.offset + use.whole.bytes - range.whole.offset);
    range.is_written |= use.is_written;
  }
  return ranges;
}

int64_t MoveLoop(PlanStep loop, int64_t budget, PlanSteps& steps) {
  std::vector<Range> ranges = RangesOf(loop, std::exchange(loop.state, {}));
  std::ranges::stable_sort(ranges, {}, [](const Range& range) { return range.whole.bytes; });
  int64_t used = 0;
  PlanSteps after;
  for (Range& range : ranges) {
    if (used + range.whole.bytes > budget) break;
    const PlanArray shared{PlanArray::kShared, 0, used, range.whole.bytes};
    range.shared_offset = used;
    used += RoundUp(range.whole.bytes, kGpuVectorBytes);
    if (range.is_state) steps.push_back(Copy(range.whole, shared));
    if (range.is_state && range.is_written) after.push_back(Copy(shared, range.whole));
  }
  ForEachArray(loop, [&](PlanArray& array, bool) {
    auto range = std::ranges::find_if(ranges, [&](const Range& r) { return r.Holds(array); });
    if (array.bytes == 0 || range == ranges.end() || !range->shared_offset) return;
    array = {PlanArray::kShared, 0, *range->shared_offset + array.offset - range->whole.offset,
             array.bytes};
  });
  steps.push_back(std::move(loop));
  steps.insert(steps.end(), after.begin(), after.end());
  return used;
}

}  // namespace

void RemoveAlternations(PlanSteps& steps) {
  for (PlanStep& step : steps) {
    for (const Alternation& pair : std::exchange(step.alternations, {})) {
      ForEachArray(step, [&](PlanArray& array, bool) {
        if (array.index != pair.index) return;
        if (array.buffer == PlanArray::kCurrent) {
          array = pair.home;
        } else if (array.buffer == PlanArray::kNext) {
          array = pair.spare;
        }
      });
      step.inner[1].push_back(Copy(pair.spare, pair.home));
    }
    for (PlanSteps& inner : step.inner) RemoveAlternations(inner);
  }
}

int64_t MoveLoopsToSharedMemory(PlanSteps& steps, int64_t budget) {
  int64_t used = 0;
  for (PlanStep& step : std::exchange(steps, {})) {
    if (step.kind == PlanStep::kLoop) {
      used = std::max(used, MoveLoop(std::move(step), budget, steps));
      continue;
    }
    for (PlanSteps& inner : step.inner)
      used = std::max(used, MoveLoopsToSharedMemory(inner, budget));
    steps.push_back(std::move(step));
  }
  return used;
}

}  // namespace hlocc
