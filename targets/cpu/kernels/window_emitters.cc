// Kernels that carry state along some dimensions, and are independent along the others: running
// totals and select-and-scatter. The independent dimensions are planned like any loop's, and the
// rest are walked in order inside them.

#include "lib/analysis/reducer.h"
#include "targets/codegen/elements/fold_emitter.h"
#include "targets/codegen/elements/window_selection.h"
#include "targets/cpu/kernels/kernel_emitter.h"
#include "targets/cpu/planning/loop_kernels.h"

namespace hlocc {
void EmitCumulativeKernel(KernelJob& job) {
  const Instruction& root = job.kernel.root();
  const Dims& sizes = ResultDims(root);
  const auto [dim, reversed] = MatchCumulative(root).value();
  const int64_t length = sizes[dim];
  LoopBuilder& loops = job.loops;
  llvm::IRBuilder<>& b = loops.ir();
  ElementEmitter emitter(loops, job.arithmetic, job.kernel, job.inputs);
  Combiner combiner(emitter, root);
  const Region region = job.RegionOf(sizes);

  const ScanPlan& plan = *job.plan().scan;
  const bool along_lanes = plan.lanes > 1;
  const LoopNest steps{
      {length},
      {{.dims = {0}, .extent = length, .step = plan.lanes * plan.steps, .vector = along_lanes}}};
  auto merge = [&](const Values& earlier, const Values& later) {
    return reversed ? combiner.Merge(later, earlier) : combiner.Merge(earlier, later);
  };
  auto scan = [&](const Index& point) {
    Index index = region.At(point);
    Values start = combiner.Initial();
    for (llvm::Value*& value : start) value = Splat(b, value, RegisterLanes(LanesOf(point)));
    RunningTotal total(loops, combiner, start);
    total.Walk(steps, [&](std::span<const Index> together) {
      const Values before = total.values();
      Values recent;  // The total of these steps alone.
      for (const Index& step : together) {
        index[dim] = reversed ? length - 1 - step[0] : step[0];
        Values x = combiner.Read(index);
        if (along_lanes) x[0] = combiner.ScanLanes(x[0]);
        recent = recent.empty() ? x : merge(recent, x);
        const Values running = merge(before, recent);
        total.values() =
            along_lanes ? merge(before, {SliceLanes(b, x[0], LanesOf(index) - 1, 1)}) : running;
        combiner.Write(job.outputs, index, total.Complete(running));
      }
    });
  };
  EmitLoops(job, emitter, *job.plan().loops, Collapse(region.sizes, {dim}),
            [&](std::span<const Index> points) { std::ranges::for_each(points, scan); });
}

void EmitSelectAndScatterKernel(KernelJob& job) {
  const Instruction& root = job.kernel.root();
  const Instruction* source = root.operand(1);
  const ArrayRef& output = job.outputs[0];
  LoopBuilder& loops = job.loops;
  llvm::IRBuilder<>& b = loops.ir();
  ElementEmitter emitter(loops, job.arithmetic, job.kernel, job.inputs);

  const Dims windowed = WindowedDims(root);
  const Dims independent = OtherDims(root.rank(), windowed);
  auto scatter_one = [&](const Index& index) {
    const int lanes = RegisterLanes(LanesOf(index));
    llvm::Value* selected = SelectInWindow(emitter, root, index);
    llvm::Value* update = emitter.Emit({source, index}).value;
    Values nothing;
    ForEachInWindow(loops, root, index, nothing,
                    [&](const Index& position, llvm::Value* number, llvm::Value*) {
                      llvm::Value* old = emitter.Read(output, position);
                      llvm::Value* sum = emitter.Apply(*root.Get(attr::kScatter), {old, update})[0];
                      llvm::Value* chosen = b.CreateICmpEQ(selected, Splat(b, number, lanes));
                      emitter.Write(output, position, Select(b, chosen, sum, old));
                    });
  };
  auto plane = [&](const Index& point) {
    auto walk = [&](const Dims& sizes, auto visit) {
      loops.ForEach(LoopNest::Plain(Collapse(sizes, independent)), Share{},
                    [&](std::span<const Index> inner) { visit(Region{point}.At(inner[0])); });
    };
    llvm::Value* initial = emitter.Emit({root.operand(2)}).value;
    walk(root.dims(), [&](const Index& index) { emitter.Write(output, index, initial); });
    walk(source->dims(), scatter_one);
  };
  EmitLoops(job, emitter, *job.plan().loops, Collapse(root.dims(), windowed),
            [&](std::span<const Index> points) { std::ranges::for_each(points, plane); });
}

}  // namespace hlocc
