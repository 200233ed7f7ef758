#include "targets/gpu/launch_plan.h"

#include "lib/ir/kernel_plan.h"
#include "targets/gpu/kernels/nvptx.h"
#include "targets/gpu/kernels/rng_kernel.h"
#include "targets/gpu/planning/device_program.h"
#include "targets/gpu/planning/resident_plan.h"
#include "targets/gpu/resident_kernel.h"

namespace hlocc {
namespace {

void AddLaunchesOfKernel(const PlanStep& kernel, GpuKernelTable& kernels, LaunchPlan& plan,
                         PlanSteps& steps) {
  std::vector<PlanArray> arrays = kernel.arrays;
  arrays.push_back({PlanArray::kWorkspace, 0, 0, PlanOf(*kernel.instruction).scratch_bytes});
  for (const Launch& launch : kernels.LaunchesOf(*kernel.instruction)) {
    std::vector<PlanArray> used;
    for (int number : launch.arrays) used.push_back(arrays[number]);
    steps.push_back(plan.AddLaunch(kernel.instruction, std::move(used), launch));
  }
}

PlanSteps EmitLaunches(PlanSteps steps, GpuKernelTable& kernels, LaunchPlan& plan) {
  PlanSteps result;
  for (const Series& series : SplitIntoSeries(steps)) {
    PlanStep& first = steps[series.steps.data() - steps.data()];
    if (series.is_resident) {
      std::ranges::move(EmitResidentKernel(series.steps, kernels, plan),
                        std::back_inserter(result));
    } else if (first.kind == PlanStep::kKernel) {
      AddLaunchesOfKernel(first, kernels, plan, result);
    } else {
      for (PlanSteps& inner : first.inner) inner = EmitLaunches(std::move(inner), kernels, plan);
      result.push_back(std::move(first));
    }
  }
  return result;
}

}  // namespace

PlanStep LaunchPlan::AddLaunch(const Instruction* inst, std::vector<PlanArray> arrays,
                               Launch launch) {
  launches.push_back(std::move(launch));
  return {.kind = PlanStep::kKernel,
          .instruction = inst,
          .arrays = std::move(arrays),
          .number = std::ssize(launches) - 1};
}

Launch::Role LaunchPlan::RoleOf(const PlanStep& step) const {
  if (step.kind == PlanStep::kKernel) return launches[step.number].role;
  const bool repeats_slice = step.kind == PlanStep::kLoop && step.inner[1].size() == 1 &&
                             step.inner[1][0].kind == PlanStep::kKernel &&
                             RoleOf(step.inner[1][0]) == Launch::kLaterSlice;
  return repeats_slice ? Launch::kLaterSlice : Launch::kOrdinary;
}

absl::StatusOr<LaunchPlan> BuildLaunchPlan(const Module& module, Signature signature, int sm,
                                           GpuKernelTable& kernels, const DumpHooks& dump) {
  HLOCC_ASSIGN_OR_RETURN(DeviceProgram program, PlanDeviceProgram(module, dump));
  LaunchPlan plan{.sm = sm,
                  .signature = std::move(signature),
                  .scratch_bytes = program.scratch_bytes,
                  .alternating_arrays = program.alternating_arrays,
                  .host_calls = std::move(program.host_calls)};
  for (const auto& [constant, offset] : program.constants) {
    plan.constants.resize(offset);
    plan.constants.append(reinterpret_cast<const char*>(constant->literal().data()),
                          constant->shape().byte_size());
  }
  plan.steps = EmitLaunches(std::move(program.steps), kernels, plan);
  HLOCC_RETURN_IF_ERROR(kernels.status());
  plan.is_specific = IsSpecific(kernels.module());
  if (const std::optional<PlanStep>& stream = program.rng_stream) {
    plan.steps.insert(plan.steps.begin(), plan.AddLaunch(stream->instruction, stream->arrays,
                                                         EmitRngKernel(kernels.module())));
  }
  ForEachStep(plan.steps, [&](PlanStep& step) {
    for (PlanArray& array : step.arrays) {
      if (array.buffer != PlanArray::kWorkspace) continue;
      array = {PlanArray::kScratch, 0, program.workspace_offset + array.offset, array.bytes};
      HLOCC_CHECK(array.offset + array.bytes <= plan.scratch_bytes);
    }
  });
  return plan;
}

}  // namespace hlocc
