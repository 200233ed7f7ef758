// Which instructions run as library routines, and how their work divides.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "lib/ir/module.h"

namespace hlocc {

struct LibraryPlan {
  int64_t problems = 1;       // Independent pieces of work, such as rows to sort.
  int64_t scratch_bytes = 0;  // For one worker.
  double cycles = 0;          // A rough cost of all problems together.

  // Adds a piece to the scratch, and returns its offset.
  int64_t Reserve(int64_t bytes) {
    return std::exchange(scratch_bytes, scratch_bytes + RoundUp(bytes, 64));
  }
};

// Nothing if `inst` is not a library call.
std::optional<LibraryPlan> PlanLibraryCall(const Instruction& inst);

}  // namespace hlocc
