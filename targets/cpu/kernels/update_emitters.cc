// Kernels that change part of an array in place. Buffer assignment has already put the array in
// the output, by giving both one slot or by a copy.

#include "passes/planning/kernel_kind.h"
#include "targets/codegen/elements/scatter_geometry.h"
#include "targets/cpu/kernels/kernel_emitter.h"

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
  auto at = [&](IndexContext&, const Index& point) {
    return PointWork{{{update, point}}, {Linearize(point, root.dims())}};
  };
  EmitPlannedLoops(job, emitter, {update->dims(), at}, [&](std::span<const Index> points) {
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
  if (Product(job.outputs[0].sizes) == 0) return;
  const int64_t count = scatter.operand_count() / 2;
  const ScatterGeometry geometry(scatter);
  LoopBuilder& loops = job.loops;
  ElementEmitter emitter(loops, job.arithmetic, job.kernel, job.inputs);

  const ScatterSplit split = SplitScatter(scatter);
  const int64_t parts = std::gcd(split.parts, job.share.count);
  Region region{Index(geometry.update_sizes().size()), geometry.update_sizes()};
  if (parts > 1) region.sizes[split.dimension] /= parts;

  auto at = [&](IndexContext& context, const Index& point) {
    const Index target = geometry.Target(point, [&](const Index& index, int64_t limit) {
      return context.Variable({0, limit}, 0, 1, Linearize(index, geometry.indices()->dims()));
    });
    return PointWork{geometry.UpdatesAt(point), {Linearize(target, job.outputs[0].sizes)}};
  };
  auto update = [&](const Index& point) {
    const auto [target, fits] = geometry.EmitTarget(emitter, point);
    const std::vector<Placed> updates = emitter.EmitTogether(geometry.UpdatesAt(point));
    loops.If(fits, [&] {
      Values arguments;
      for (const ArrayRef& output : job.outputs) arguments.push_back(emitter.Read(output, target));
      for (const Placed& value : updates) arguments.push_back(value.value);
      const Values results = emitter.Apply(*scatter.Get(attr::kToApply), std::move(arguments));
      for (int64_t i = 0; i < count; ++i) emitter.Write(job.outputs[i], target, results[i]);
    });
  };
  // Lanes stay inside a window, where they cannot collide either.
  loops.For(parts, std::exchange(job.share, {}), [&](const IndexExpr& part) {
    if (parts > 1) region.origin[split.dimension] = part * region.sizes[split.dimension];
    EmitPlannedLoops(job, emitter, {region.sizes, at, geometry.BatchDims()},
                     [&](std::span<const Index> points) {
                       for (const Index& point : points) update(region.At(point));
                     });
  });
}

}  // namespace hlocc
