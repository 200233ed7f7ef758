#include "targets/cpu/planning/scatter_plan.h"

#include "lib/analysis/reducer.h"
#include "passes/common/compact_scatter.h"
#include "targets/cpu/planning/loop_plan.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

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

class ScatterPlanner {
 public:
  ScatterPlanner(const CpuRequest& request, KernelPlan& plan)
      : request_(request),
        plan_(plan),
        scatter_(request.kernel.root()),
        geometry_(scatter_),
        sizes_(geometry_.update_sizes()),
        indices_(Product(Pick(sizes_, geometry_.BatchDims()))) {}

  absl::Status Run() {
    HLOCC_RETURN_IF_ERROR(PlanNest());
    plan_.scatter = request_.given.scatter;
    if (!plan_.scatter) Choose(plan_.scatter.emplace());
    HLOCC_RETURN_IF_ERROR(Check(*plan_.scatter));
    plan_.scratch_bytes = ScatterLayout(scatter_, plan_).scratch_bytes;
    return absl::OkStatus();
  }

 private:
  const std::vector<Loop>& loops() const { return plan_.loops->loops; }

  absl::Status PlanNest() {
    auto at = [&](IndexContext& context, const Index& point) {
      const Index target = geometry_.Target(point, [&](const Index& index, int64_t limit) {
        return context.Variable({0, limit}, 0, 1, Linearize(index, geometry_.indices()->dims()));
      });
      return PointWork{geometry_.UpdatesAt(point), {Linearize(target, ResultDims(scatter_))}};
    };
    // These lanes stay inside a window, where they cannot collide.
    const Dims batch = geometry_.BatchDims();
    HLOCC_RETURN_IF_ERROR(PlanLoops(request_, {sizes_, at, batch}, plan_));
    for (Loop& loop : plan_.loops->loops) loop.tile = 0;
    if (scatter_.Get(attr::kUniqueIndices) || SimpleReducerOps(*scatter_.Get(attr::kToApply)) ||
        KeepsOrder(*plan_.loops, sizes_, geometry_)) {
      return absl::OkStatus();
    }
    if (request_.given.loops)
      return Error("its updates may collide, so it must take them in order");
    plan_.loops = LoopNest::Plain(sizes_);
    std::ranges::stable_partition(plan_.loops->loops,
                                  [&](const Loop& loop) { return Contains(batch, loop.dims[0]); });
    return absl::OkStatus();
  }

  // Whether updates in different iterations go to different elements.
  bool CanShare(const Loop& loop) const {
    if (indices_ == 1 || scatter_.Get(attr::kUniqueIndices)) return true;
    return plan_.loops->sizes == sizes_ && std::ranges::all_of(loop.dims, [&](int64_t dim) {
             return !Contains(geometry_.CollidingDims(), dim) ||
                    Contains(geometry_.BatchingDims(), dim);
           });
  }

  // The most tasks that are worth sharing a loop, without crowding the lines of the cache.
  int64_t MostShares(size_t number) const {
    if (!CanShare(loops()[number])) return 1;
    int64_t bytes = ByteWidth(scatter_.operand(0)->type());
    for (size_t i = number; i < loops().size(); ++i) bytes *= loops()[i].extent;
    return std::clamp<int64_t>(bytes / t::kMinScatterPartBytes, 1, loops()[number].Iterations());
  }

  bool CanOwnTargets() const {
    return Product(sizes_) > 0 && !scatter_.Get(attr::kScatterDimsToOperandDims).empty() &&
           HasWholeWindows(scatter_);
  }

  // The extent of the loop that can read indices in lanes, or 1.
  int64_t IndicesInRow() const {
    KernelPlan scalar{.loops = plan_.loops, .scatter = ScatterPlan{}};
    const LoopNest positions = ScatterLayout(scatter_, scalar).positions;
    auto is_plain = [](const Loop& loop) { return loop.step == 1 && !loop.vector; };
    const bool can = positions.sizes == sizes_ && !positions.loops.empty() && plan_.folds.empty() &&
                     std::ranges::all_of(positions.loops, is_plain) &&
                     std::ranges::all_of(positions.loops.back().dims, [&](int64_t dim) {
                       return Contains(geometry_.BatchDims(), dim);
                     });
    return can ? positions.loops.back().extent : 1;
  }

  void Choose(ScatterPlan& choice) {
    int64_t shares = 1;
    for (size_t i = 0; i < loops().size() && shares < plan_.tasks; ++i) {
      // Parts of a row make each task read every index, and only bits of the updates.
      const bool is_row = !Contains(geometry_.BatchDims(), loops()[i].dims[0]);
      if (MostShares(i) <= shares || (is_row && indices_ >= t::kMinIndicesToOwn && CanOwnTargets()))
        continue;
      shares = MostShares(i);
      choice.shared_loop = static_cast<int64_t>(i);
    }
    const bool has_lanes = request_.features.has_vectors &&
                           IndicesInRow() >= t::kMinIndicesInLanes &&
                           indices_ >= t::kMinIndicesToOwn;
    choice.by_targets = plan_.tasks > 1 && shares == 1 && CanOwnTargets() &&
                        scatter_.operand(0)->shape().byte_size() >= t::kMinOwnedBytes;
    if (has_lanes && (choice.by_targets || Product(sizes_) == indices_))
      choice.lanes = std::min(t::kScatterRegisters * request_.features.vector_bytes / 4,
                              PowerOfTwoAbove(IndicesInRow()));
    if (!choice.by_targets && !request_.given.location.known())
      plan_.tasks = std::min(plan_.tasks, shares);
  }

  absl::Status Check(const ScatterPlan& choice) const {
    if (choice.lanes > 1 && IndicesInRow() == 1)
      return Error("its indices can have 'lanes' only in plain loops, outside those of the window");
    if (choice.by_targets && !CanOwnTargets())
      return Error("its windows may partly overlap, so it cannot go 'by_targets'");
    if (plan_.tasks > 1 && !choice.by_targets &&
        (choice.shared_loop >= std::ssize(loops()) || !CanShare(loops()[choice.shared_loop]))) {
      return Error("its updates may collide if tasks share loop {}", choice.shared_loop);
    }
    return absl::OkStatus();
  }

  const CpuRequest& request_;
  KernelPlan& plan_;
  const Instruction& scatter_;
  const ScatterGeometry geometry_;
  const Dims& sizes_;
  const int64_t indices_;  // The number of index vectors.
};

}  // namespace

ScatterLayout::ScatterLayout(const Instruction& scatter, const KernelPlan& plan)
    : positions(*plan.loops), window{positions.sizes} {
  const ScatterGeometry geometry(scatter);
  auto moves_window = [&](int64_t dim) { return Contains(geometry.BatchDims(), dim); };
  while (positions.sizes == geometry.update_sizes() && !positions.loops.empty() &&
         std::ranges::none_of(positions.loops.back().dims, moves_window)) {
    window.loops.insert(window.loops.begin(), positions.loops.back());
    positions.loops.pop_back();
  }
  const int64_t count = plan.scatter->lanes;
  if (count == 1) return;
  positions.loops.back().step = count;
  positions.loops.back().vector = true;
  lanes = {Reserve(Shape(ElementType::kS64, {count}))};
  if (!window.loops.empty()) return;
  // Lanes along a batch of the operand have the same distance, and different elements.
  auto is_batching = [&](int64_t dim) { return Contains(geometry.BatchingDims(), dim); };
  merges_runs = scatter.shape().is_array() && !IsNarrowFloat(scatter.type()) &&
                !scatter.Get(attr::kUniqueIndices) &&
                scatter.operand(2)->type() == scatter.type() &&
                SimpleReducerOps(*scatter.Get(attr::kToApply)) &&
                std::ranges::none_of(positions.loops.back().dims, is_batching);
  for (const Element& update : geometry.UpdatesAt({}))
    lanes.push_back(Reserve(Shape(update.inst->type(), {count})));
}

absl::Status PlanScatterKernel(const CpuRequest& request, KernelPlan& plan) {
  return ScatterPlanner(request, plan).Run();
}

}  // namespace hlocc
