// Gives each kernel the number of tasks that its cost pays for, and records it in the IR. Waking
// the pool takes about a microsecond, so a kernel of less than a few stays on the calling thread.

#include <bit>

#include "lib/analysis/cost.h"
#include "passes/kernels/kernel_passes.h"
#include "passes/planning/kernel_config.h"
#include "passes/planning/kernel_kind.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/planning/library_plan.h"

namespace hlocc {
namespace {

// What a core does in a cycle.
constexpr double kFlops = 24;
constexpr double kTranscendentals = 0.7;
constexpr double kBytes = 24;

// The most tasks that the kernel's emitter can keep apart.
int64_t TaskLimit(const Instruction& inst) {
  switch (KindOf(Kernel(inst))) {
    case KernelKind::kScatter:
      return SplitScatter(Kernel(inst).root()).parts;
    case KernelKind::kLibrary:
      return PlanLibraryCall(inst)->problems;
    case KernelKind::kTiles:
      return Product(ReadKernelConfig(inst).tiles);
    default:
      return Product(ResultDims(inst));
  }
}

// A rough count of the cycles that a kernel takes on one core.
double EstimateCycles(const Instruction& kernel) {
  if (std::optional<LibraryPlan> plan = PlanLibraryCall(kernel)) return plan->cycles;
  const Cost cost = CostOf(kernel);
  return cost.flops / kFlops + cost.transcendentals / kTranscendentals + cost.bytes() / kBytes;
}

}  // namespace

absl::StatusOr<bool> AssignTasks(Module& module, int64_t max_tasks, int64_t task_cycles) {
  const auto cycles_for_task = static_cast<double>(std::max<int64_t>(task_cycles, 1));
  HLOCC_ASSIGN_OR_RETURN(bool changed, LegalizeFusions(module));  // Only kernels have tasks.
  for (Computation* computation : SequentialComputations(module)) {
    for (Instruction* inst : computation->instructions()) {
      // A custom call's backend_config is its own, so there is nowhere to record a count.
      if (!IsKernel(*inst) || inst->Is(Opcode::kCustomCall)) continue;
      const double wanted = std::min(EstimateCycles(*inst) / cycles_for_task, 1e9);
      // A power of two divides evenly among the usual numbers of cores.
      int64_t tasks = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(wanted)));
      if (tasks > 1) tasks = std::min({tasks, max_tasks, TaskLimit(*inst)});
      KernelConfig config = ReadKernelConfig(*inst);
      if (config.tasks == std::max<int64_t>(tasks, 1)) continue;
      config.tasks = tasks;
      WriteKernelConfig(*inst, config);
      changed = true;
    }
  }
  return changed;
}

}  // namespace hlocc
