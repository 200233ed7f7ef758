#include "targets/gpu/launches.h"

#include "passes/planning/kernel_config.h"
#include "passes/planning/kernel_kind.h"
#include "targets/gpu/resident_kernel.h"

namespace hlocc {
namespace {

constexpr int64_t kMaxResidentCopy = 16 << 10;

// Of a resident kernel. LLVM's time grows with the square of a function's length.
struct Size {
  int64_t arrays = 0;  // That its steps name.
  int64_t kernels = 0;

  Size operator+(Size other) const { return {arrays + other.arrays, kernels + other.kernels}; }
  bool IsBelow(Size limit) const { return arrays < limit.arrays && kernels < limit.kernels; }
};

constexpr Size kMaxSeries = {256, 128};
constexpr Size kMaxLoop = {2048, 1024};  // A loop repays more code.

int64_t KernelsIn(const Instruction& inst) {
  if (!IsTileFusion(inst)) return 1;
  return std::ranges::count_if(inst.Get(attr::kCalls)->instructions(),
                               [](const Instruction* member) { return IsKernel(*member); });
}

// Nothing if the step cannot be resident.
std::optional<Size> ResidentSize(const PlanStep& step) {
  const bool is_kernel = step.kind == PlanStep::kKernel;
  if (step.kind == PlanStep::kHost ||
      (is_kernel && !ReadKernelConfig(*step.instruction).resident) ||
      (step.kind == PlanStep::kCopy && step.arrays[0].bytes > kMaxResidentCopy) ||
      std::ranges::any_of(step.alternations,
                          [](auto& array) { return array.home.bytes > kMaxResidentCopy; })) {
    return std::nullopt;
  }
  Size size{std::ssize(step.arrays), is_kernel ? KernelsIn(*step.instruction) : 0};
  for (const PlanSteps& steps : step.inner) {
    for (const PlanStep& inner : steps) {
      const std::optional<Size> its = ResidentSize(inner);
      if (!its) return std::nullopt;
      size = size + *its;
    }
  }
  return size.IsBelow(kMaxLoop) ? std::optional(size) : std::nullopt;
}

void AddLaunches(PlanStep kernel, GpuKernelTable& kernels, PlanSteps& steps) {
  const KernelCode& code = kernels.CodeFor(*kernel.instruction);
  kernel.arrays.push_back({DeviceArray::kWorkspace, 0, 0, code.workspace_bytes});
  for (const Launch& launch : code.launches) {
    PlanStep step{.kind = PlanStep::kLaunch, .instruction = kernel.instruction, .launch = launch};
    for (int number : launch.arrays) step.arrays.push_back(kernel.arrays[number]);
    steps.push_back(std::move(step));
  }
}

}  // namespace

PlanSteps EmitLaunches(PlanSteps steps, GpuKernelTable& kernels) {
  PlanSteps result;
  for (auto step = steps.begin(); step != steps.end();) {
    auto end = step;
    Size size;
    for (; end != steps.end() && size.IsBelow(kMaxSeries); ++end) {
      const std::optional<Size> next = ResidentSize(*end);
      if (!next) break;
      size = size + *next;
    }
    if (size.kernels > 0 && (end - step > 1 || step->kind != PlanStep::kKernel)) {
      std::ranges::move(EmitResidentKernel({step, end}, kernels), std::back_inserter(result));
      step = end;
      continue;
    }
    if (step->kind == PlanStep::kKernel) {
      AddLaunches(std::move(*step), kernels, result);
    } else {
      for (PlanSteps& inner : step->inner) inner = EmitLaunches(std::move(inner), kernels);
      result.push_back(std::move(*step));
    }
    ++step;
  }
  return result;
}

}  // namespace hlocc
