// Kernels that change part of an array in place. Buffer assignment has already put the array in
// the output, by giving both one slot or by a copy.

#include "targets/codegen/elements/scatter_target.h"
#include "targets/cpu/kernels/kernel_emitter.h"
#include "targets/cpu/planning/loop_kernels.h"

namespace hlocc {
void EmitUpdateKernel(KernelJob& job) {
  const Instruction& root = job.kernel.root();
  const Instruction* update = root.operand(1);
  if (update->shape().element_count() == 0) return;
  ElementEmitter emitter(job.loops, job.arithmetic, job.kernel, job.inputs);
  const Region target{
      UpdateOrigin(root, [&](const Instruction* array, const Index& index,
                             int64_t limit) { return emitter.ReadIndex(array, index, limit); }),
      update->dims()};
  EmitLoops(job, emitter, *job.plan().loops, update->dims(), [&](std::span<const Index> points) {
    std::vector<Element> elements;
    for (const Index& point : points) elements.push_back({update, point});
    const std::vector<Placed> values = emitter.EmitTogether(elements);
    for (size_t i = 0; i < points.size(); ++i) {
      emitter.Write(job.outputs[0], target.At(points[i]), values[i].value);
    }
  });
}

void EmitScatterKernel(KernelJob& job) {
  const Instruction& scatter = job.kernel.root();
  const int64_t count = scatter.operand_count() / 2;
  const ScatterGeometry geometry(scatter);
  LoopBuilder& loops = job.loops;
  ElementEmitter emitter(loops, job.arithmetic, job.kernel, job.inputs);

  // Each task has a part of the updates, and walks all the loops of it.
  Region region{Index(geometry.update_sizes().size()), geometry.update_sizes()};
  if (const Share part = std::exchange(job.share, {}); part.count > 1) {
    const int64_t dim = SplitScatter(scatter).dimension;
    region.origin[dim] = part.index * (region.sizes[dim] /= part.count);
  }
  auto update = [&](const Index& point) {
    const Index target = EmitScatterTarget(emitter, geometry, point).index;
    Values arguments;
    for (const ArrayRef& output : job.outputs) arguments.push_back(emitter.Read(output, target));
    for (const Placed& value : emitter.EmitTogether(geometry.UpdatesAt(point)))
      arguments.push_back(value.value);
    const Values results = emitter.Apply(*scatter.Get(attr::kToApply), std::move(arguments));
    for (int64_t i = 0; i < count; ++i) emitter.Write(job.outputs[i], target, results[i]);
  };
  // The innermost loops that stay in one window are skipped if that is dropped.
  LoopNest positions = *job.plan().loops;
  LoopNest window{region.sizes};
  auto moves_window = [&](int64_t dim) { return Contains(geometry.BatchDims(), dim); };
  while (positions.sizes == region.sizes && !positions.loops.empty() &&
         std::ranges::none_of(positions.loops.back().dims, moves_window)) {
    window.loops.insert(window.loops.begin(), positions.loops.back());
    positions.loops.pop_back();
  }
  EmitLoops(job, emitter, positions, region.sizes, [&](std::span<const Index> points) {
    for (const Index& point : points) {
      const Region rest{region.At(point)};
      loops.If(EmitScatterTarget(emitter, geometry, rest.origin).fits, [&] {
        loops.ForEach(window, Share{}, [&](std::span<const Index> offsets) {
          for (const Index& offset : offsets) update(rest.At(offset));
        });
      });
    }
  });
}

}  // namespace hlocc
