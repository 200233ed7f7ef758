// The last pass of a back end gives every kernel a whole plan, which is all that its emitter goes
// by.
//
// A plan that was read from text binds: it is obeyed, or the error says why it cannot be. One that
// an earlier pass made is a hint, and is made again if a later pass has spoilt it.
#pragma once

#include <absl/functional/function_ref.h>

#include "passes/planning/plan_request.h"

namespace hlocc {

struct KernelPlanner {
  std::string machine;  // For the module's header.
  // `plan` has its kind, `tiles` and `tiled_dims`.
  absl::FunctionRef<absl::Status(const PlanRequest& request, KernelPlan& plan)> plan;
  bool (*runs)(const Instruction& inst) = IsKernel;  // Whether the machine runs it as a kernel.
};

// The module's fusions must be legal, and its plans not foreign.
absl::StatusOr<bool> PlanKernels(Module& module, const KernelPlanner& planner);

// If the module was planned for another machine, keeps of its plans only the hints that suit any.
// Returns whether it was.
bool DropForeignPlans(Module& module, const std::string& machine);

// An error at the plan of `inst` if that binds.
absl::Status RefuseIfBound(const Instruction& inst, std::string_view reason);

}  // namespace hlocc
