// Gives each kernel the number of tasks that its cost pays for, and records it in the IR. A
// small kernel stays on the calling thread.

#include "lib/analysis/cost.h"
#include "lib/ir/kernel_plan.h"
#include "passes/kernels/kernel_passes.h"
#include "passes/planning/kernel_kind.h"
#include "passes/planning/scatter_geometry.h"
#include "passes/planning/tiling.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/planning/attention_plan.h"
#include "targets/cpu/planning/library_plan.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

// Of `wanted`, the most tasks that the kernel's emitter can keep apart.
int64_t LimitTasks(const Kernel& kernel, int64_t wanted) {
  const Instruction& inst = kernel.instruction();
  const KernelKind kind = KindOf(kernel);
  if (kind == KernelKind::kScatter) return wanted;  // Its planner knows where updates collide.
  if (kind == KernelKind::kAttention) return LimitAttentionTasks(kernel, wanted);
  return std::min(wanted, IsRoutine(kind)              ? PlanLibraryCall(kind, inst).problems
                          : kind == KernelKind::kTiles ? Tiling::Of(inst)->IndependentTiles()
                                                       : Product(ResultDims(inst)));
}

// The lines of the cache that a kernel touches for just a few bytes, as in a column of a matrix.
int64_t CountPartLines(const Kernel& kernel) {
  int64_t lines = 0;
  for (const Instruction* inst : kernel.body()) {
    const bool is_update = inst->Is(Opcode::kDynamicUpdateSlice);
    if (!is_update && !inst->Is(Opcode::kDynamicSlice) && !inst->Is(Opcode::kSlice)) continue;
    const Dims& window = (is_update ? inst->operand(1) : inst)->dims();
    const int64_t width = ByteWidth(inst->type());
    if (window.size() > 1 && window.back() > 0 && window.back() * width < t::kCacheLineBytes &&
        inst->operand(0)->dims().back() * width >= t::kCacheLineBytes) {
      lines = std::max(lines, Product(window) / window.back());
    }
  }
  return lines;
}

// A rough count of the cycles that a kernel takes on one core.
double EstimateCycles(const Instruction& inst) {
  if (const KernelKind kind = KindOfRoot(inst); IsRoutine(kind))
    return PlanLibraryCall(kind, inst).cycles;
  const Cost cost = CostOf(inst);
  int64_t windows = 0;
  const Kernel kernel(inst);
  if (kernel.root().Is(Opcode::kScatter)) {
    const ScatterGeometry geometry(kernel.root());
    windows = Product(Pick(geometry.update_sizes(), geometry.BatchDims()));
  }
  return static_cast<double>(windows + CountPartLines(kernel)) * t::kCyclesOfScatteredAccess +
         cost.flops / t::kFlopsPerCycle + cost.transcendentals / t::kTranscendentalsPerCycle +
         cost.bytes() / t::kBytesPerCycle;
}

}  // namespace

absl::StatusOr<bool> AssignTasks(Module& module, int64_t max_tasks, int64_t task_cycles) {
  const auto cycles_for_task = static_cast<double>(std::max<int64_t>(task_cycles, 1));
  HLOCC_ASSIGN_OR_RETURN(bool changed, LegalizeFusions(module));  // Only kernels have tasks.
  for (Computation* computation : SequentialComputations(module)) {
    for (Instruction* inst : computation->instructions()) {
      if (!IsKernel(*inst)) continue;
      const double wanted = std::min<double>(EstimateCycles(*inst) / cycles_for_task, kMaxTasks);
      // A power of two divides evenly among the usual numbers of cores.
      int64_t tasks = std::min(PowerOfTwoBelow(static_cast<int64_t>(wanted)), max_tasks);
      tasks = std::max<int64_t>(tasks > 1 ? LimitTasks(Kernel(*inst), tasks) : 1, 1);
      if (PlanOf(*inst).tasks == tasks) continue;
      KernelPlan plan = PlanOf(*inst);
      plan.tasks = tasks;
      SetPlan(*inst, std::move(plan));
      changed = true;
    }
  }
  return changed;
}

}  // namespace hlocc
