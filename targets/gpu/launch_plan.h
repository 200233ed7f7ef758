// What the host does to run a module on a GPU: the program plan, with launches in place of its
// kernels. docs/gpu.md describes its JSON form.
#pragma once

#include <string>
#include <vector>

#include "passes/planning/program_plan.h"
#include "targets/gpu/kernels/gpu_kernel_table.h"
#include "targets/host/signature.h"

namespace hlocc {

struct LaunchPlan {
  int sm = 0;
  bool is_specific = false;  // Whether no later architecture can run it.
  Signature signature;
  // Each kKernel is one launch, whose pointer parameters are its arrays. No array is left in
  // kWorkspace, which is a part of the scratch.
  PlanSteps steps;
  int64_t scratch_bytes = 0;
  int64_t alternating_arrays = 0;
  std::string constants;
  // By the number of a step.
  std::vector<Launch> launches;
  std::vector<const Instruction*> host_calls;

  PlanStep AddLaunch(const Instruction* inst, std::vector<PlanArray> arrays, Launch launch);
  // Of a launch, or of the loop around a later slice. Any other step is ordinary.
  Launch::Role RoleOf(const PlanStep& step) const;
};

// Takes a module that has been through the back-end passes, and emits its kernels into `kernels`.
absl::StatusOr<LaunchPlan> BuildLaunchPlan(const Module& module, Signature signature, int sm,
                                           GpuKernelTable& kernels, const DumpHooks& dump);

std::string ToJson(const LaunchPlan& plan);

}  // namespace hlocc
