// A launch plan in the form that runtime/executor.h runs: flat tables without pointers, which serve
// this process and an object file alike.
#pragma once

#include <string>
#include <vector>

#include "targets/gpu/launch_plan.h"
#include "targets/gpu/runtime/executor.h"

namespace hlocc {

// The PTX of the executor's own kernel, which goes after that of the plan's.
std::string_view CopyKernelPtx();

struct PlanTables {
  explicit PlanTables(const LaunchPlan& plan);

  hlocc_gpu_sizes sizes = {};
  std::vector<hlocc_gpu_step> steps;
  std::vector<hlocc_gpu_array> arrays;
  std::vector<int64_t> array_bytes;
  std::string function_names;
  std::vector<int64_t> function_shared_bytes;

  // For each step that begins a kernel or a host call, or goes on with one, its instruction.
  std::vector<const Instruction*> instructions;
};

}  // namespace hlocc
