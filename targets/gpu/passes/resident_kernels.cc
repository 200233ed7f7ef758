// A launch costs microseconds, which for a small kernel is nearly all of its time. This pass marks
// the kernels that one thread block finishes in about that long. The back end runs a series of
// them, with the loops and branches around it, as one launch (resident_kernel.h).

#include "passes/kernels/kernel_passes.h"
#include "passes/planning/kernel_kind.h"
#include "targets/gpu/passes/gpu_passes.h"
#include "targets/gpu/planning/resident_time.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = gpu_tuning;

// What it walks: for an update in place, only the updates.
const Dims& WalkedSizes(const Kernel& kernel) {
  const KernelKind kind = KindOf(kernel);
  if (kind == KernelKind::kUpdate) return kernel.root().operand(1)->dims();
  if (kind == KernelKind::kScatter) return kernel.root().operands().back()->dims();
  return ResultDims(kernel.root());
}

bool IsSmall(const Instruction& inst) {
  const Kernel kernel(inst);
  if (KindOf(kernel) == KernelKind::kAttention) return false;
  if (IsRoutine(KindOf(kernel))) {
    auto is_small = [](const Instruction* x) {
      return Product(ResultDims(*x)) <= t::kMaxResidentRoutineElements;
    };
    return is_small(&inst) && std::ranges::all_of(inst.operands(), is_small);
  }
  return Product(WalkedSizes(kernel)) <= t::kMaxResidentElements &&
         ResidentWork(kernel) <= t::kMaxResidentWork;
}

}  // namespace

absl::StatusOr<bool> MarkResidentKernels(Module& module) {
  HLOCC_ASSIGN_OR_RETURN(bool changed, LegalizeFusions(module));  // Only kernels have a size.
  for (const Computation* computation : SequentialComputations(module)) {
    for (Instruction* inst : computation->instructions()) {
      if (!IsDeviceKernel(*inst) || !IsSmall(*inst)) continue;
      KernelPlan plan = PlanOf(*inst);
      plan.resident = true;
      changed |= SetPlan(*inst, std::move(plan));
    }
  }
  return changed;
}

}  // namespace hlocc
