// The emitters of each kind of kernel (kernel_kind.h).
#pragma once

#include "passes/planning/region.h"
#include "targets/codegen/elements/element_emitter.h"
#include "targets/cpu/planning/loop_plan.h"

namespace hlocc {

// Hands out the memory that belongs to the worker which runs a task. A copy hands out what its
// original has not.
class WorkerScratch {
 public:
  WorkerScratch(llvm::Value* base, int64_t& peak) : base_(base), peak_(&peak) {}
  llvm::Value* Take(LoopBuilder& loops, int64_t bytes);

 private:
  llvm::Value* base_;
  int64_t* peak_;
  int64_t used_ = 0;
};

// What to emit: one task's share of a region of a kernel.
struct KernelJob {
  LoopBuilder& loops;
  const CpuFeatures& features;
  const ArithmeticOptions& arithmetic;
  const Kernel& kernel;
  std::vector<ArrayRef> inputs;
  std::vector<ArrayRef> outputs;
  WorkerScratch scratch;
  Share share;
  std::optional<Region> region;  // Absent, all of it.

  Region RegionOf(const Dims& sizes) const { return region.value_or(Region{{}, sizes}); }
};

void EmitKernel(KernelJob job);

void EmitLoopKernel(KernelJob& job);
void EmitProductKernel(KernelJob& job);
void EmitUpdateKernel(KernelJob& job);
void EmitScatterKernel(KernelJob& job);
void EmitSelectAndScatterKernel(KernelJob& job);
void EmitCumulativeKernel(KernelJob& job);
void EmitTileKernel(KernelJob& job);

// Plans the problem's loops and walks the job's share of them.
void EmitPlannedLoops(KernelJob& job, ElementEmitter& emitter, LoopProblem problem,
                      LoopBuilder::NestBody body);

}  // namespace hlocc
