#include "targets/cpu/kernels/kernel_emitter.h"

#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

void StreamInputs(KernelJob& job) {
  for (int64_t number : job.plan().prefetch) {
    ArrayRef& array = job.inputs[number];
    array.companions.push_back({array, cpu_tuning::kStreamAheadBytes / ByteWidth(array.type)});
  }
}

}  // namespace

llvm::Value* KernelJob::ScratchAt(int64_t offset) const {
  return loops.Address(worker_memory, loops.ir().getInt8Ty(), scratch_offset + offset).value;
}

void EmitKernel(KernelJob job) {
  if (job.plan().kind != KernelKind::kTiles) StreamInputs(job);
#define HLOCC_KERNEL(Name, spelling) \
  if (job.plan().kind == KernelKind::k##Name) return Emit##Name##Kernel(job);
#define HLOCC_LIBRARY_KERNEL(Name, spelling, condition)
#include "lib/ir/kernel_kinds.def"
  EmitLibraryKernel(job);
}

void EmitLoops(KernelJob& job, ElementEmitter& emitter, const LoopNest& nest, const Dims& sizes,
               LoopBuilder::NestBody body) {
  const KernelPlan& plan = job.plan();
  FoldNests folds;
  for (const Instruction* fold : OuterFolds(job.kernel))
    folds.emplace(fold, plan.folds[folds.size()]);
  emitter.set_fold_nests(std::move(folds));
  job.loops.ForEach(nest, job.share, [&](std::span<const Index> points) {
    std::vector<Index> reshaped;
    for (const Index& point : points) {
      reshaped.push_back(job.loops.indices().Reshape(point, nest.sizes, sizes));
    }
    body(reshaped);
  });
}

void EmitLoopKernel(KernelJob& job) {
  ElementEmitter emitter(job.loops, job.arithmetic, job.kernel, job.inputs);
  const Region region = job.RegionOf(ResultDims(job.kernel.root()));
  EmitLoops(job, emitter, *job.plan().loops, region.sizes, [&](std::span<const Index> points) {
    std::vector<Index> indices;
    for (const Index& point : points) indices.push_back(region.At(point));
    emitter.WriteOutputs(job.outputs, indices);
  });
}

}  // namespace hlocc
