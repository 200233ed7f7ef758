#include "targets/gpu/planning/scan_plan.h"

#include "lib/analysis/reducer.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = gpu_tuning;

ScanLines LinesOf(const Instruction& root, const ScanPlan& plan) {
  const int64_t length = ResultDims(root)[MatchCumulative(root)->dimension];
  return {Product(ResultDims(root)) / length, length, plan.in_warp ? kWarpSize : 1, plan.lanes,
          plan.segments};
}

// Each is whole stretches, so some of those that were asked for may have nothing to do.
int64_t BusySegments(const ScanLines& lines) {
  return CeilDiv(lines.length, lines.StretchesInSegment() * lines.Stretch());
}

// Only a line of one array is shared among threads.
bool CanShareLines(const Instruction& root) {
  return root.shape().is_array() && CanFoldAcrossLanes(root);
}

ScanPlan Choose(const Instruction& root, const GpuDevice& device) {
  ScanPlan plan;
  if (!CanShareLines(root)) return plan;
  const auto [dim, reversed] = MatchCumulative(root).value();
  const int64_t length = root.dims()[dim];
  plan.in_warp = RowMajorStrides(root.dims())[dim] == 1;
  const int64_t most = std::min(kGpuVectorBytes / ByteWidth(root.type()), t::kMaxScanLanes);
  if (plan.in_warp && !reversed && length >= kWarpSize * most)
    plan.lanes = KnownMultiple(length, most);
  const ScanLines lines = LinesOf(root, plan);
  const int64_t segments =
      std::min({device.multiprocessors * device.threads_to_fill / (lines.lines * lines.threads),
                length / (lines.Stretch() * t::kMinStretchesInSegment), t::kMaxSegments});
  if (segments >= t::kMinSegments) plan.segments = segments;
  plan.segments = BusySegments(LinesOf(root, plan));
  return plan;
}

absl::Status Check(const Instruction& root, const ScanPlan& plan) {
  const ScanLines lines = LinesOf(root, plan);
  if (plan.steps > 1) return Error("a GPU's scan has no 'steps'");
  if ((plan.in_warp || plan.segments > 1) && !CanShareLines(root))
    return Error("this total must take its elements one by one");
  if (plan.lanes > 1 &&
      (!plan.in_warp || MatchCumulative(root)->reversed || lines.length % plan.lanes != 0)) {
    return Error("'lanes' must divide a line that a warp walks forward");
  }
  if (BusySegments(lines) != plan.segments)
    return Error("only {} of its 'segments' would have work", BusySegments(lines));
  return absl::OkStatus();
}

}  // namespace

ScanLayout::ScanLayout(const Instruction& root, const ScanPlan& plan)
    : ScanLines(LinesOf(root, plan)) {
  if (segments == 1) return;
  totals = Reserve(Shape(TotalTypes(root)[0], {lines, segments}));
  running = Reserve(totals.shape);
}

absl::Status PlanCumulativeKernel(const GpuRequest& request, KernelPlan& plan) {
  const Instruction& root = request.kernel.root();
  const std::optional<ScanPlan>& given = request.given.scan;
  if (given) HLOCC_RETURN_IF_ERROR(Check(root, *given));
  plan.scan = given ? *given : Choose(root, request.device);
  plan.scratch_bytes = ScanLayout(root, *plan.scan).scratch_bytes;
  return absl::OkStatus();
}

}  // namespace hlocc
