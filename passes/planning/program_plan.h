// What a run does, on any target: a tree of kernels, copies, loops and branches, on memory that is
// all placed ahead. It follows the schedule and the buffer plan. The CPU emits it as one function,
// and the GPU turns it into launches.
#pragma once

#include <optional>
#include <vector>

#include "lib/compiler/options.h"
#include "lib/ir/module.h"
#include "passes/planning/buffer_plan.h"

namespace hlocc {

struct PlanArray {
  enum Buffer : uint8_t {
    kArgument,
    kResult,
    kScratch,
    kConstants,
    kCurrent,  // This and kNext are the two buffers of an array that alternates in a loop.
    kNext,
    kStack,  // Small, and with memory of its own.
    // Only a GPU has these.
    kWorkspace,
    kShared,
  };

  Buffer buffer = kScratch;
  int64_t index = 0;  // Among those of its buffer. The scratch is one.
  int64_t offset = 0;
  int64_t bytes = 0;

  bool operator==(const PlanArray&) const = default;
};

// The body of a loop reads kCurrent and writes kNext. They start as `home` and `spare`, and change
// places after each trip. After the last, kCurrent is copied to `home`, unless it is `home`.
struct Alternation {
  int64_t index;
  PlanArray home;
  PlanArray spare;
};

struct PlanStep;
using PlanSteps = std::vector<PlanStep>;

struct PlanStep {
  enum Kind : uint8_t {
    kKernel,     // `arrays` are the instruction's operands and then its results.
    kCopy,       // From arrays[0] to arrays[1], unless the caller has made them the same memory.
    kLoop,       // inner[0] writes the flag arrays[0], and inner[1] is the body.
    kBranch,     // arrays[0] chooses among `inner`.
    kHost,       // A call of the user's or the runtime's, with arrays as a kernel has.
    kCall,       // Of function `number`, on its arguments, its results and its part of the arena.
    kRngStream,  // Writes the number of this run's stream to arrays[0].
  };

  Kind kind;
  const Instruction* instruction = nullptr;  // Null for a copy.
  std::vector<PlanArray> arrays;
  std::vector<PlanSteps> inner;
  std::vector<Alternation> alternations;
  std::vector<PlanArray> state;  // Of a loop, before and after it.

  // These are left to a target.
  std::optional<int64_t> trip_count;  // In place of a loop's condition and flag.
  int64_t number = 0;                 // In its table of launches or of calls, but for kCall.
};

// A computation that runs in several places, and is too long to copy into each. Within it,
// kArgument and kResult are the arrays of the call, and kScratch starts where the last of those
// does.
struct PlanFunction {
  PlanSteps steps;
  int64_t arguments = 0;
};

struct ProgramPlan {
  PlanSteps steps;
  std::vector<PlanFunction> functions;  // Each calls only those before it.
  int64_t arena_bytes = 0;  // Of the scratch. What kernels need while they run is not counted.
  Dims stack_bytes;         // By index.
  std::vector<const Instruction*> constants;
  int64_t alternating_arrays = 0;
};

// Takes a module that has been through the back-end passes. Its kernels are those that have a plan.
// Without functions, it refuses a program whose copies would be too many.
absl::StatusOr<ProgramPlan> PlanProgram(const Module& module, const DumpHooks& dump,
                                        bool has_functions, StackLimits stack = {});

// Each step comes before those inside it.
template <typename Steps>
void ForEachStep(Steps& steps, auto&& visit) {
  for (auto& step : steps) {
    visit(step);
    for (auto& inner : step.inner) ForEachStep(inner, visit);
  }
}

}  // namespace hlocc
