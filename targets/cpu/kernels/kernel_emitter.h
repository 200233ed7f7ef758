// The emitters of each kind of kernel. They obey its plan, and choose nothing.
#pragma once

#include "passes/planning/plan_request.h"
#include "targets/codegen/elements/element_emitter.h"
#include "targets/host/cpu_features.h"

namespace hlocc {

// What to emit: one task's share of a region of a kernel.
struct KernelJob {
  LoopBuilder& loops;
  const ArithmeticOptions& arithmetic;
  const CpuFeatures& features;
  const Kernel& kernel;
  std::vector<ArrayRef> inputs;
  std::vector<ArrayRef> outputs;
  // The plan's scratch_bytes, in the memory of the worker that runs the task.
  llvm::Value* worker_memory;
  int64_t scratch_offset = 0;
  Share share;
  std::optional<Region> region;  // Absent, all of it.
  std::optional<IndexExpr>
      carried_tile;  // Of a product whose depth a tile fusion cuts: the current one.
  llvm::Value* running_tasks = nullptr;  // If it HasTaskForEachWorker, their number.
  // Of a routine that takes several steps (library_plan.h).
  llvm::Value* step = nullptr;
  llvm::Value* shared_memory = nullptr;

  const KernelPlan& plan() const { return PlanOf(kernel.instruction()); }
  llvm::Value* ScratchAt(int64_t offset) const;
  Region RegionOf(const Dims& sizes) const { return region.value_or(Region{{}, sizes}); }
};

// Whether its result is the same for any number of tasks, and more than one for each worker would
// only add work. Its plan then gives the most.
inline bool HasTaskForEachWorker(const KernelPlan& plan) {
  return plan.tasks > 1 && plan.scatter && plan.scatter->by_targets;
}

void EmitKernel(KernelJob job);

#define HLOCC_KERNEL(Name, spelling) void Emit##Name##Kernel(KernelJob& job);
#define HLOCC_LIBRARY_KERNEL(Name, spelling, condition)
#include "lib/ir/kernel_kinds.def"
void EmitLibraryKernel(KernelJob& job);

// Walks the job's share of a nest of its plan, with the plan's folds. `body` gets the points as
// indices into `sizes`.
void EmitLoops(KernelJob& job, ElementEmitter& emitter, const LoopNest& nest, const Dims& sizes,
               LoopBuilder::NestBody body);

}  // namespace hlocc
