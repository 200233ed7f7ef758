// A launch costs microseconds, which for a small kernel is nearly all of its time. This pass marks
// the kernels that one thread block finishes in about that long. The back end runs a series of
// them, with the loops and branches around it, as one launch (resident_kernel.h).

#include "targets/gpu/passes/resident_kernels.h"

#include "passes/kernels/kernel_passes.h"
#include "passes/planning/kernel_config.h"
#include "passes/planning/kernel_kind.h"
#include "targets/gpu/passes/gpu_passes.h"

namespace hlocc {
namespace {

constexpr int64_t kMaxElements = 2048;  // That a kernel writes to one array.
constexpr int64_t kMaxWork = 1 << 16;   // In the units of ElementCost.
constexpr int64_t kMaxLibraryElements = 256;

// What it walks: for an update in place, only the updates.
const Dims& WalkedSizes(const Kernel& kernel) {
  const KernelKind kind = KindOf(kernel);
  if (kind == KernelKind::kUpdate) return kernel.root().operand(1)->dims();
  if (kind == KernelKind::kScatter) return kernel.root().operands().back()->dims();
  return ResultDims(kernel.root());
}

int64_t WorkOf(const Kernel& kernel) {
  int64_t work = 0;
  for (const Instruction* member : kernel.body()) {
    if (member->Is(Opcode::kFusion)) {
      work += WorkOf(Kernel(*member));
    } else if (IsFold(*member) && KindOfRoot(*member) == KernelKind::kLoop) {
      constexpr int64_t kCostOfLoads = 4;
      const int64_t steps = std::min(Product(FoldSizes(*member)), kMaxWork);
      work += std::min(Product(ResultDims(*member)), kMaxWork) * steps * kCostOfLoads;
    } else if (member->IsElementwise()) {
      work += std::min(member->shape().element_count(), kMaxWork) * ElementCost(*member);
    }
  }
  return work;
}

bool IsSmall(const Instruction& inst) {
  const Kernel kernel(inst);
  if (KindOf(kernel) == KernelKind::kLibrary) {
    auto is_small = [](const Instruction* x) {
      return Product(ResultDims(*x)) <= kMaxLibraryElements;
    };
    return is_small(&inst) && std::ranges::all_of(inst.operands(), is_small);
  }
  return Product(WalkedSizes(kernel)) <= kMaxElements && WorkOf(kernel) <= kMaxWork;
}

}  // namespace

int64_t ResidentMicroseconds(const Instruction& inst) {
  constexpr int64_t kWorkInMicrosecond = 4096;
  constexpr int64_t kLibraryMicroseconds = 32;
  const Kernel kernel(inst);
  if (KindOf(kernel) == KernelKind::kLibrary) return kLibraryMicroseconds;
  const auto is_fusion = [](const Instruction* member) { return member->Is(Opcode::kFusion); };
  return 1 + std::ranges::count_if(kernel.body(), is_fusion) + WorkOf(kernel) / kWorkInMicrosecond;
}

absl::StatusOr<bool> MarkResidentKernels(Module& module) {
  HLOCC_ASSIGN_OR_RETURN(bool changed, LegalizeFusions(module));  // Only kernels have a size.
  for (const Computation* computation : SequentialComputations(module)) {
    for (Instruction* inst : computation->instructions()) {
      // A custom call's backend_config is its own, so there is nowhere to put a mark.
      if (!IsKernel(*inst) || inst->Is(Opcode::kCustomCall) || !IsSmall(*inst)) continue;
      KernelConfig config = ReadKernelConfig(*inst);
      changed |= !std::exchange(config.resident, true);
      WriteKernelConfig(*inst, config);
    }
  }
  return changed;
}

}  // namespace hlocc
