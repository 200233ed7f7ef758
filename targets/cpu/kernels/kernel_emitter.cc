#include "targets/cpu/kernels/kernel_emitter.h"

#include "lib/analysis/arena.h"
#include "passes/planning/kernel_kind.h"
#include "targets/cpu/kernels/library_calls.h"

namespace hlocc {
namespace {

void EmitLibraryKernel(KernelJob& job) {
  const Instruction& inst = job.kernel.instruction();
  const LibraryPlan plan = PlanLibraryCall(inst).value();
  auto bound = [&](const IndexExpr& task) {
    return job.loops.Evaluate(job.loops.indices().FloorDiv(task * plan.problems, job.share.count))
        .value;
  };
  Values operands;
  Values results;
  for (const ArrayRef& input : job.inputs) operands.push_back(input.base);
  for (const ArrayRef& output : job.outputs) results.push_back(output.base);
  llvm::Value* begin = bound(job.share.index);
  llvm::Value* end = bound(job.share.index + 1);
  EmitLibraryCall(job.loops.ir(), job.arithmetic, inst, operands, results, begin, end,
                  job.scratch.Take(job.loops, plan.scratch_bytes));
}

}  // namespace

llvm::Value* WorkerScratch::Take(LoopBuilder& loops, int64_t bytes) {
  llvm::Value* pointer = loops.Address(base_, loops.ir().getInt8Ty(), used_).value;
  used_ += RoundUp(bytes, kArenaAlignment);
  *peak_ = std::max(*peak_, used_);
  return pointer;
}

void EmitKernel(KernelJob job) {
  switch (KindOf(job.kernel)) {
    case KernelKind::kLoop:
      return EmitLoopKernel(job);
    case KernelKind::kProduct:
      return EmitProductKernel(job);
    case KernelKind::kUpdate:
      return EmitUpdateKernel(job);
    case KernelKind::kScatter:
      return EmitScatterKernel(job);
    case KernelKind::kSelectAndScatter:
      return EmitSelectAndScatterKernel(job);
    case KernelKind::kCumulative:
      return EmitCumulativeKernel(job);
    case KernelKind::kLibrary:
      return EmitLibraryKernel(job);
    case KernelKind::kTiles:
      return EmitTileKernel(job);
  }
}

void EmitPlannedLoops(KernelJob& job, ElementEmitter& emitter, LoopProblem problem,
                      LoopBuilder::NestBody body) {
  problem.tasks = job.share.count;
  LoopPlan plan = PlanLoops(job.kernel, job.features, problem);
  emitter.set_fold_nests(std::move(plan.folds));
  job.loops.ForEach(plan.nest, job.share, [&](std::span<const Index> points) {
    std::vector<Index> reshaped;
    for (const Index& point : points) {
      reshaped.push_back(job.loops.indices().Reshape(point, plan.nest.sizes, problem.sizes));
    }
    body(reshaped);
  });
}

void EmitLoopKernel(KernelJob& job) {
  ElementEmitter emitter(job.loops, job.arithmetic, job.kernel, job.inputs);
  const Dims& sizes = ResultDims(job.kernel.root());
  const Region region = job.RegionOf(sizes);
  auto at = [&](IndexContext& context, const Index& point) {
    const Index index = region.In(context).At(point);
    return PointWork{job.kernel.OutputsAt(index), {Linearize(index, sizes)}};
  };
  EmitPlannedLoops(job, emitter, {region.sizes, at}, [&](std::span<const Index> points) {
    std::vector<Index> indices;
    for (const Index& point : points) indices.push_back(region.At(point));
    emitter.WriteOutputs(job.outputs, indices);
  });
}

}  // namespace hlocc
