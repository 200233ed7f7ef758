// The planners of the kernels that are one nest of loops. Each says which points it has and what
// one of them touches, and the loop planner does the rest.
#include "targets/cpu/planning/loop_kernels.h"

#include "lib/analysis/reducer.h"
#include "passes/planning/scatter_geometry.h"
#include "targets/cpu/planning/loop_plan.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {

namespace t = cpu_tuning;

namespace {

// Whether updates that meet do so in the order of their indices.
bool KeepsOrder(const LoopNest& nest, const Dims& sizes, const ScatterGeometry& geometry) {
  const Dims batch = geometry.BatchDims();
  if (Product(Pick(sizes, batch)) <= 1) return true;
  if (nest.sizes != sizes) return false;
  const Dims colliding = geometry.CollidingDims();
  int64_t last = -1;  // Of the batch dimensions so far. Past them all, inside a window.
  bool has_copies = false;
  for (const Loop& loop : nest.loops) {
    for (int64_t dim : loop.dims) {
      if (!Contains(colliding, dim) || sizes[dim] == 1) continue;
      const int64_t place = Contains(batch, dim) ? dim : INT64_MAX;
      if (has_copies || place < std::exchange(last, place)) return false;
    }
    has_copies |= loop.step > 1 &&
                  std::ranges::any_of(loop.dims, [&](int64_t dim) { return Contains(batch, dim); });
  }
  return true;
}

}  // namespace

ScatterSplit SplitScatter(const Instruction& scatter) {
  const Shape& operand = scatter.operand(0)->shape();
  const Dims& sizes = scatter.operands().back()->dims();
  const Dims& window = scatter.Get(attr::kUpdateWindowDims);
  const Dims& batching = scatter.Get(attr::kInputBatchingDims);
  ScatterSplit best;
  auto consider = [&](int64_t dimension, int64_t operand_dimension) {
    if (Contains(scatter.Get(attr::kScatterDimsToOperandDims), operand_dimension)) return;
    const int64_t stride = RowMajorStrides(operand.dims())[operand_dimension];
    const int64_t most =
        sizes[dimension] * stride * ByteWidth(operand.type()) / t::kMinScatterPartBytes;
    int64_t parts = 1;
    while (2 * parts <= most && sizes[dimension] % (2 * parts) == 0) parts *= 2;
    if (parts > best.parts) best = {dimension, parts};
  };
  for (size_t i = 0; i < batching.size(); ++i) {
    const int64_t dim = scatter.Get(attr::kScatterIndicesBatchingDims)[i];
    const int64_t among_batch = dim > scatter.Get(attr::kIndexVectorDim) ? dim - 1 : dim;
    consider(OtherDims(std::ssize(sizes), window)[among_batch], batching[i]);
  }
  const Dims windowed = OtherDims(operand.rank(), scatter.Get(attr::kInsertedWindowDims), batching);
  for (size_t i = 0; i < window.size(); ++i) consider(window[i], windowed[i]);
  return best;
}

Dims WindowedDims(const Instruction& select_and_scatter) {
  const std::vector<WindowDim>& window = select_and_scatter.Get(attr::kWindow);
  Dims dims;
  for (int64_t i = 0; i < std::ssize(window); ++i) {
    if (window[i] != WindowDim{}) dims.push_back(i);
  }
  return dims;
}

absl::Status PlanLoopKernel(const CpuRequest& request, KernelPlan& plan) {
  const Dims& sizes = ResultDims(request.kernel.root());
  const Region region = request.RegionOf(sizes);
  auto at = [&](IndexContext& context, const Index& point) {
    const Index index = region.In(context).At(point);
    return PointWork{request.kernel.OutputsAt(index), {Linearize(index, sizes)}};
  };
  return PlanLoops(request, {region.sizes, at, {}, plan.tasks}, plan);
}

absl::Status PlanUpdateKernel(const CpuRequest& request, KernelPlan& plan) {
  const Instruction& root = request.kernel.root();
  const Instruction* update = root.operand(1);
  auto at = [&](IndexContext&, const Index& point) {
    return PointWork{{{update, point}}, {Linearize(point, root.dims())}};
  };
  return PlanLoops(request, {update->dims(), at, {}, plan.tasks}, plan);
}

// Each task has one part, which its loops walk.
absl::Status PlanScatterKernel(const CpuRequest& request, KernelPlan& plan) {
  const Instruction& scatter = request.kernel.root();
  const ScatterGeometry geometry(scatter);
  const ScatterSplit split = SplitScatter(scatter);
  if (split.parts % plan.tasks != 0) {
    return Error("its updates may collide unless 'tasks' divides {}", split.parts);
  }
  Dims sizes = geometry.update_sizes();
  if (plan.tasks > 1) sizes[split.dimension] /= plan.tasks;
  auto at = [&](IndexContext& context, const Index& point) {
    const Index target = geometry.Target(point, [&](const Index& index, int64_t limit) {
      return context.Variable({0, limit}, 0, 1, Linearize(index, geometry.indices()->dims()));
    });
    return PointWork{geometry.UpdatesAt(point), {Linearize(target, ResultDims(scatter))}};
  };
  // Lanes stay inside a window, where they cannot collide either.
  const Dims batch = geometry.BatchDims();
  HLOCC_RETURN_IF_ERROR(PlanLoops(request, {sizes, at, batch}, plan));
  if (scatter.Get(attr::kUniqueIndices) || SimpleReducerOps(*scatter.Get(attr::kToApply)) ||
      KeepsOrder(*plan.loops, sizes, geometry)) {
    return absl::OkStatus();
  }
  if (request.given.loops) return Error("its updates may collide, so it must take them in order");
  plan.loops = LoopNest::Plain(sizes);
  std::ranges::stable_partition(plan.loops->loops,
                                [&](const Loop& loop) { return Contains(batch, loop.dims[0]); });
  return absl::OkStatus();
}

// The loops are those of the dimensions that have no window. The rest are walked inside them.
absl::Status PlanSelectAndScatterKernel(const CpuRequest& request, KernelPlan& plan) {
  const Instruction& root = request.kernel.root();
  auto at = [&](IndexContext&, const Index& point) {
    return PointWork{{{root.operand(0), point}}, {Linearize(point, root.dims())}};
  };
  return PlanLoops(request, {Collapse(root.dims(), WindowedDims(root)), at, {}, plan.tasks}, plan);
}

// The loops are those of the lines.
absl::Status PlanCumulativeKernel(const CpuRequest& request, KernelPlan& plan) {
  const Instruction& root = request.kernel.root();
  const Dims& sizes = ResultDims(root);
  const int64_t dim = MatchCumulative(root)->dimension;
  const Region region = request.RegionOf(sizes);
  const int64_t bytes = std::max(ByteWidth(TotalTypes(root)[0]), ByteWidth(ElementType::kF32));
  const int64_t vector_bytes = request.features.vector_bytes;
  const bool may_have_lanes = root.shape().is_array() && CanFoldAcrossLanes(root);

  ScanPlan& scan = plan.scan.emplace();
  if (const std::optional<ScanPlan>& given = request.given.scan) {
    scan = {.lanes = given->lanes, .steps = given->steps};
    if ((scan.lanes > 1 && !may_have_lanes) || (scan.steps > 1 && !CanFoldAcrossLanes(root)))
      return Error("this total must take its elements one by one");
    if (scan.lanes > 1 && scan.steps > 1) return Error("a scan has 'lanes' or 'steps', not both");
  } else if (may_have_lanes && RowMajorStrides(sizes)[dim] == 1 &&
             (!request.given.loops || request.given.loops->Lanes() == 1)) {
    scan.lanes =
        t::kScanRegisters * vector_bytes / std::min<int64_t>(bytes, ByteWidth(ElementType::kF64));
  }

  auto at = [&](IndexContext& context, const Index& point) {
    Index index = region.In(context).At(point);
    index[dim] = context.Variable({0, sizes[dim] - 1});
    PointWork work{.stores = {Linearize(index, sizes)}};
    for (int64_t i = 0; i < root.operand_count() / 2; ++i)
      work.elements.push_back({root.operand(i), index});
    return work;
  };
  const Dims scalar_dims = scan.lanes > 1 ? Iota(std::ssize(sizes)) : Dims{};
  HLOCC_RETURN_IF_ERROR(
      PlanLoops(request, {Collapse(region.sizes, {dim}), at, scalar_dims, plan.tasks}, plan));
  if (!request.given.scan && scan.lanes == 1 && Drifts(root) &&
      plan.loops->Lanes() * bytes <= vector_bytes) {
    scan.steps = t::kScanSteps;
  }
  return absl::OkStatus();
}

}  // namespace hlocc
