// The planners of the kernels that are one nest of loops. Each says which points it has and what
// one of them touches, and the loop planner does the rest.
#include "targets/cpu/planning/loop_kernels.h"

#include "lib/analysis/reducer.h"
#include "targets/cpu/planning/loop_plan.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {

namespace t = cpu_tuning;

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
  const Region region = request.RegionOf(update->dims());
  auto at = [&](IndexContext& context, const Index& point) {
    const Index index = region.In(context).At(point);
    return PointWork{{{update, index}}, {Linearize(index, root.dims())}};
  };
  return PlanLoops(request, {region.sizes, at, {}, plan.tasks}, plan);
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
  } else if (may_have_lanes && request.features.has_vectors && RowMajorStrides(sizes)[dim] == 1 &&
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
      !request.features.wants_small_code && plan.loops->Lanes() * bytes <= vector_bytes) {
    scan.steps = t::kScanSteps;
  }
  return absl::OkStatus();
}

}  // namespace hlocc
