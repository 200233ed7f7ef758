// Kernels that change part of an array in place. Buffer assignment has already put the array in
// the output, by giving both one slot or by a copy.

#include "targets/codegen/passes/kernel_kind.h"
#include "targets/cpu/kernel_emitter.h"

namespace hlocc {
namespace {

// Takes an index into a scatter's updates apart.
class ScatterGeometry {
 public:
  explicit ScatterGeometry(const Instruction& scatter)
      : scatter_(scatter),
        update_sizes_(scatter.operands().back()->dims()),
        window_dims_(scatter.Get(attr::kUpdateWindowDims)),
        windowed_(OtherDims(scatter.operand(0)->rank(), scatter.Get(attr::kInsertedWindowDims),
                            scatter.Get(attr::kInputBatchingDims))) {}

  const Dims& update_sizes() const { return update_sizes_; }
  Dims BatchDims() const { return OtherDims(std::ssize(update_sizes_), window_dims_); }

  // The element of the operand that an update goes to. `start` gives the index vector's component
  // at an index, whose window fits if it lies in [0, limit].
  Index Target(const Index& point,
               absl::FunctionRef<IndexExpr(const Index& index, int64_t limit)> start) const {
    Index batch;
    for (int64_t dim : BatchDims()) batch.push_back(point[dim]);
    Dims limits = scatter_.operand(0)->dims();
    Index target(limits.size());
    for (int64_t dim = 0; dim < std::ssize(limits); ++dim) {
      const int64_t window = IndexOf(windowed_, dim);
      limits[dim] -= window < 0 ? 1 : update_sizes_[window_dims_[window]];
      if (window >= 0) target[dim] = point[window_dims_[window]];
    }
    const Dims& batching = scatter_.Get(attr::kInputBatchingDims);
    const Index first_component = IndexVectorElement(scatter_, batch, 0);
    for (size_t i = 0; i < batching.size(); ++i) {
      target[batching[i]] = first_component[scatter_.Get(attr::kScatterIndicesBatchingDims)[i]];
    }
    const Dims& indexed = scatter_.Get(attr::kScatterDimsToOperandDims);
    for (int64_t i = 0; i < std::ssize(indexed); ++i) {
      const int64_t dim = indexed[i];
      target[dim] = target[dim] + start(IndexVectorElement(scatter_, batch, i), limits[dim]);
    }
    return target;
  }

 private:
  const Instruction& scatter_;
  const Dims& update_sizes_;
  const Dims& window_dims_;
  Dims windowed_;  // The operand's dimension for each of those.
};

}  // namespace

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
  const Instruction* indices = scatter.operand(count);
  const ScatterGeometry geometry(scatter);
  LoopBuilder& loops = job.loops;
  llvm::IRBuilder<>& b = loops.ir();
  ElementEmitter emitter(loops, job.arithmetic, job.kernel, job.inputs);

  const ScatterSplit split = SplitScatter(scatter);
  const int64_t parts = std::gcd(split.parts, job.share.count);
  Region region{Index(geometry.update_sizes().size()), geometry.update_sizes()};
  if (parts > 1) region.sizes[split.dimension] /= parts;

  auto updates_at = [&](const Index& point) {
    std::vector<Element> elements;
    for (int64_t i = 0; i < count; ++i) elements.push_back({scatter.operand(count + 1 + i), point});
    return elements;
  };
  auto at = [&](IndexContext& context, const Index& point) {
    const Index target = geometry.Target(point, [&](const Index& index, int64_t limit) {
      return context.Variable({0, limit}, 0, 1, Linearize(index, indices->dims()));
    });
    return PointWork{updates_at(point), {Linearize(target, job.outputs[0].sizes)}};
  };
  auto update = [&](const Index& point) {
    Placed fits{b.getTrue()};
    const Index target = geometry.Target(point, [&](const Index& index, int64_t limit) {
      const Placed start = emitter.EmitPosition(indices, index);
      fits = loops.Place(std::max(start.level, fits.level), [&] {
        return b.CreateAnd(b.CreateICmpULE(start.value, b.getInt64(limit)), fits.value);
      });
      return emitter.ReadIndex(indices, index, limit);
    });
    const std::vector<Placed> updates = emitter.EmitTogether(updates_at(point));
    loops.If(fits.value, [&] {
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
