#include "targets/gpu/planning/resident_time.h"

#include <limits>

#include "passes/planning/kernel_kind.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = gpu_tuning;

// Roughly the most that one block takes. At least 1.
int64_t ResidentMicroseconds(const Instruction& inst) {
  if (IsRoutine(*PlanOf(inst).kind)) return t::kRoutineMicroseconds;
  const Kernel kernel(inst);
  const auto is_fusion = [](const Instruction* member) { return member->Is(Opcode::kFusion); };
  return 1 + std::ranges::count_if(kernel.body(), is_fusion) +
         ResidentWork(kernel) / t::kWorkInMicrosecond;
}

// A branch counts as all of its arms.
int64_t WithoutLoops(const std::vector<PlanSteps>& parts) {
  int64_t time = 1;
  for (const PlanSteps& steps : parts) {
    for (const PlanStep& step : steps) {
      if (step.kind == PlanStep::kKernel) {
        time += ResidentMicroseconds(*step.instruction);
      } else if (step.kind != PlanStep::kLoop) {
        time += WithoutLoops(step.inner);
      }
    }
  }
  return time;
}

struct LoopTime {
  double microseconds = 0;
  bool is_in_branch = false;  // Whether some of it may not happen.
};

LoopTime OfLoops(const PlanSteps& steps) {
  LoopTime total;
  for (const PlanStep& step : steps) {
    double inside = 0;
    for (const PlanSteps& inner : step.inner) {
      const LoopTime time = OfLoops(inner);
      inside += time.microseconds;
      total.is_in_branch |= time.is_in_branch;
    }
    if (step.kind != PlanStep::kLoop) {
      total.microseconds += inside;
      total.is_in_branch |= inside > 0;
    } else if (!step.trip_count) {
      total.microseconds = std::numeric_limits<double>::infinity();
    } else if (*step.trip_count > 0) {
      total.microseconds += static_cast<double>(*step.trip_count) *
                            (static_cast<double>(MicrosecondsOfTrip(step)) + inside);
    }
  }
  return total;
}

}  // namespace

int64_t ResidentWork(const Kernel& kernel) {
  int64_t work = 0;
  for (const Instruction* member : kernel.body()) {
    if (member->Is(Opcode::kFusion)) {
      work += ResidentWork(Kernel(*member));
    } else if (IsFold(*member) && KindOfRoot(*member) == KernelKind::kLoop) {
      const int64_t steps = std::min(Product(FoldSizes(*member)), t::kMaxResidentWork);
      work +=
          std::min(Product(ResultDims(*member)), t::kMaxResidentWork) * steps * t::kCostOfFoldStep;
    } else if (member->IsElementwise()) {
      work += std::min(member->shape().element_count(), t::kMaxResidentWork) * ElementCost(*member);
    }
  }
  return work;
}

int64_t CountLoops(const PlanStep& step) {
  int64_t count = step.kind == PlanStep::kLoop ? 1 : 0;
  for (const PlanSteps& inner : step.inner) count += CountLoops(inner);
  return count;
}

int64_t CountLoops(const PlanSteps& steps) {
  int64_t count = 0;
  for (const PlanStep& step : steps) count += CountLoops(step);
  return count;
}

int64_t MicrosecondsOfTrip(const PlanStep& loop) { return WithoutLoops(loop.inner); }

// Each slice but the last has used all of its time. A bound that counts branches which are not
// taken could ask for any number of idle launches.
std::optional<int64_t> CountSlices(const PlanSteps& steps) {
  constexpr double kLargestExact = 0x1p53;
  const LoopTime time = OfLoops(steps);
  if (time.microseconds < gpu_tuning::kSliceMicroseconds) return 1;
  if (time.is_in_branch || time.microseconds >= kLargestExact) return std::nullopt;
  return static_cast<int64_t>(time.microseconds) / gpu_tuning::kSliceMicroseconds + 1;
}

}  // namespace hlocc
