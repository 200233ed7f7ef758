// The program plan as a device has it. There is no stack, so the scratch is the arena, then what a
// CPU would keep on its stack, and then one workspace for all kernels. The constants are one
// buffer. A loop whose trips can be counted does not ask the device whether to go on.
#pragma once

#include "passes/planning/program_plan.h"

namespace hlocc {

struct DeviceProgram {
  PlanSteps steps;  // With no kStack, and a copy from `rng_stream` for each kRngStream.
  int64_t workspace_offset = 0;
  int64_t scratch_bytes = 0;
  int64_t alternating_arrays = 0;
  std::vector<std::pair<const Instruction*, int64_t>> constants;  // With their offsets, ascending.
  std::vector<const Instruction*> host_calls;  // One for all that are the same, by their number.
  std::optional<PlanStep> rng_stream;          // What comes first, and picks it for the whole run.
};

// Takes a module that has been through the back-end passes.
absl::StatusOr<DeviceProgram> PlanDeviceProgram(const Module& module, const DumpHooks& dump);

}  // namespace hlocc
