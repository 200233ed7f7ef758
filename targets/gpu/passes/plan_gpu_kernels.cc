// Completes the plan of each kernel, through the planner of its kind (targets/gpu/planning).

#include "lib/ir/lapack_call.h"
#include "passes/kernels/plan_kernels.h"
#include "passes/planning/kernel_kind.h"
#include "targets/gpu/passes/gpu_passes.h"
#include "targets/gpu/planning/gpu_request.h"

namespace hlocc {
namespace {

absl::Status PlanKernel(GpuRequest request, KernelPlan& plan) {
  plan.resident = request.given.resident && request.fusion == nullptr;
  if (plan.resident) {
    request.device.multiprocessors = 1;
    request.device.threads_to_fill = kBlockThreads / 2;
    if (request.given.kind == KernelKind::kProduct) return Error("a resident product is a loop");
    if (plan.kind == KernelKind::kProduct) plan.kind = KernelKind::kLoop;
  }
#define HLOCC_KERNEL(Name, spelling) \
  if (plan.kind == KernelKind::k##Name) return Plan##Name##Kernel(request, plan);
#include "lib/ir/kernel_kinds.def"
  HLOCC_FAIL("a kernel has no kind");
}

}  // namespace

bool IsDeviceKernel(const Instruction& inst) {
  if (!IsKernel(inst) || inst.Is(Opcode::kCholesky)) return false;  // Which is expanded first.
  if (!inst.Is(Opcode::kCustomCall) || KindOf(Kernel(inst)) != KernelKind::kMatrix) return true;
  const absl::StatusOr<LapackCall> call = ParseLapackCall(inst);
  return call.ok() && call->is_built_in() && call->routine != LapackRoutine::kGtsv;
}

absl::StatusOr<bool> PlanGpuKernels(Module& module, const GpuDevice& device, FpMode fp) {
  // These decide what fits, whether tensor cores take f32, and whether a sum may be atomic.
  const std::string machine =
      Format("sm_{} with {} KiB shared{}", device.sm, device.shared_bytes >> 10,
             fp == FpMode::kFast     ? ", fast"
             : fp == FpMode::kStrict ? ", strict"
                                     : "");
  const bool was_foreign = DropForeignPlans(module, machine);
  HLOCC_ASSIGN_OR_RETURN(const bool legalized, LegalizeBlocks(module, device));
  HLOCC_ASSIGN_OR_RETURN(const bool unfused, LegalizeGpuAttention(module, device, fp));
  auto plan_kernel = [&](const PlanRequest& request, KernelPlan& plan) {
    return PlanKernel({request, device, fp}, plan);
  };
  HLOCC_ASSIGN_OR_RETURN(const bool changed,
                         PlanKernels(module, {machine, plan_kernel, IsDeviceKernel}));
  return changed || was_foreign || legalized || unfused;
}

}  // namespace hlocc
