// Which steps share one launch, and what that resident kernel (resident_kernel.h) keeps where.
#pragma once

#include <span>

#include "passes/planning/program_plan.h"

namespace hlocc {

struct Series {
  std::span<const PlanStep> steps;
  bool is_resident;  // Otherwise it is one step.
};

// Kernels that are marked resident join their neighbours, and the loops, branches and small copies
// among them.
std::vector<Series> SplitIntoSeries(const PlanSteps& steps);

// Where a kernel keeps its state between two slices: in the workspace, after that of its kernels.
struct SavedState {
  PlanArray is_paused;
  PlanArray loop;                   // Numbered from 1, each before those inside it. 0 at the end.
  std::vector<PlanArray> counters;  // For each depth of loop.
  PlanArray shared;
};

struct ResidentLayout {
  // Without `shares_state`, loops leave their arrays where they are. That needs no more workspace.
  explicit ResidentLayout(std::span<const PlanStep> series, bool shares_state = true);

  PlanSteps steps;                  // With no alternations, and some arrays in kShared.
  int64_t state_bytes;              // Of shared memory.
  std::optional<int64_t> slices;    // Nothing if only the device can tell.
  std::optional<SavedState> saved;  // Unless there is one slice.
  int64_t workspace_bytes = 0;
};

}  // namespace hlocc
