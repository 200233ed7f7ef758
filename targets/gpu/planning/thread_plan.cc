#include "targets/gpu/planning/thread_plan.h"

#include <absl/container/flat_hash_set.h>

#include "lib/analysis/reducer.h"
#include "passes/planning/aligned_run.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = gpu_tuning;

constexpr int64_t kMaxSpread = 2;  // Of the lanes of a load that counts as a vector.

// The variable of the innermost dimension that has one.
const Atom* Innermost(const Index& index) {
  auto found = std::find_if_not(index.rbegin(), index.rend(), std::mem_fn(&IndexExpr::is_constant));
  return found == index.rend() ? nullptr : found->AsAtom();
}

// Whether the lanes of an access are one element, or else one aligned vector.
bool IsOneAccess(const IndexExpr& offset) {
  const std::optional<StridedOffset> strided = AsStrided(offset);
  return offset.lanes() == 1 || (strided && strided->stride == 1 &&
                                 KnownMultiple(strided->first, offset.lanes()) == offset.lanes());
}

class Planner {
 public:
  Planner(const Kernel& kernel, const GpuDevice& device, const ThreadProblem& problem)
      : kernel_(kernel),
        problem_(problem),
        count_(Product(problem.sizes)),
        in_block_(problem.block_threads > 0),
        available_(in_block_ ? problem.block_threads
                             : device.multiprocessors * device.threads_to_fill),
        point_(context_.Variables(problem.sizes)),
        work_(problem.at(context_, point_)),
        footprint_(Trace(context_, kernel, work_.elements)) {
    for (const Footprint::Fold& fold : footprint_.folds) {
      steps_ = std::max(steps_, Words(fold));
      step_size_ += fold.size;
    }
    for (const Footprint::Load& load : footprint_.loads) {
      if (load.fold >= 0 && !load.is_count)
        largest_ = std::max(largest_, load.source->shape().element_count());
    }
  }

  ThreadPlan Plan() {
    ThreadPlan plan{.threads = in_block_ ? problem_.block_threads : kBlockThreads};
    const bool may_share = CanShareFolds();
    plan.along_fold = may_share && PrefersAlongFold();
    const bool is_busy = may_share && IsBusy() && (!plan.along_fold || SharesOperand());
    if (is_busy) plan.threads = t::kBusyBlockThreads;
    if (plan.along_fold) {
      plan.fold_lanes = ChooseFoldLanes();
      if (is_busy && count_ % 2 == 0) plan.lanes = 2;
    } else {
      plan.lanes = ChooseLanes();
    }
    if (may_share) ShareFolds(plan);
    plan.unroll = ChooseUnroll(plan);
    // Neighbouring steps share what they can, such as the scale of a group of weights.
    auto is_even = [&](auto& fold) { return Words(fold) % plan.unroll == 0; };
    if (is_busy && !plan.along_fold && plan.SharesFolds() &&
        std::ranges::all_of(footprint_.folds, is_even))
      plan.fold_lanes = std::exchange(plan.unroll, 1);
    if (!in_block_ && (plan.along_fold || !plan.SharesFolds())) {
      plan.threads =
          std::min(plan.threads, ThreadsFor(CeilDiv(count_, plan.lanes) * plan.fold_threads));
    }
    return plan;
  }

  absl::Status Check(const ThreadPlan& plan) const {
    if (in_block_ && plan.threads != problem_.block_threads)
      return Error("its 'block' must be that of its fusion, {}", problem_.block_threads);
    if (plan.threads == 0 || plan.threads % kWarpSize != 0)
      return Error("'block' must be a multiple of {}", kWarpSize);
    if (plan.lanes > count_) return Error("it has fewer results than 'lanes'");
    if (!plan.SharesFolds() && (plan.along_fold || plan.fold_lanes > 1))
      return Error("'along_fold' and 'fold_lanes' need a 'group' or 'parts'");
    return plan.SharesFolds() ? CheckSharing(plan) : absl::OkStatus();
  }

 private:
  absl::Status CheckSharing(const ThreadPlan& plan) const {
    if (!CanShareFolds()) return Error("it has no fold that a 'group' or 'parts' could share");
    if (plan.threads % plan.fold_threads != 0 ||
        (!plan.along_fold && plan.threads != PowerOfTwoBelow(plan.threads))) {
      return Error("'block' must be a multiple of 'group', and a power of two unless 'along_fold'");
    }
    auto is_uneven = [&](auto& fold) { return Words(fold) % plan.fold_lanes != 0; };
    if (count_ % plan.lanes != 0 || std::ranges::any_of(footprint_.folds, is_uneven))
      return Error("'lanes' must divide its results, and 'fold_lanes' the steps of its folds");
    if (!HasRoomToExchange(plan))
      return Error("so large a 'group' has no room in shared memory for its totals");
    if (plan.parts > 1 && (in_block_ || !CanLeavePartials()))
      return Error("its folds cannot be cut into 'parts'");
    return absl::OkStatus();
  }

  int64_t Words(const Footprint::Fold& fold) const {
    return Product(FoldSizes(*fold.inst)) / problem_.shared.strands;
  }

  // Each warp leaves the totals of each of its groups. A second launch needs those of one result
  // for each of its threads.
  bool HasRoomToExchange(const ThreadPlan& plan) const {
    if (plan.fold_threads <= (plan.along_fold ? kWarpSize : 1)) return true;
    const int64_t entries =
        plan.threads / kWarpSize * (plan.along_fold ? 1 : std::min(plan.groups(), kWarpSize));
    return BytesOfTotals() * std::max(entries * plan.lanes * problem_.rows, plan.threads) <=
           kMaxExchangeBytes;
  }

  bool CanShareFolds() const {
    return problem_.may_share_folds && !footprint_.folds.empty() &&
           std::ranges::all_of(footprint_.folds,
                               [](auto& fold) { return CanFoldAcrossLanes(*fold.inst); });
  }

  // Compares the bytes that a warp would fetch with its threads along either direction.
  bool PrefersAlongFold() const {
    if (count_ == 1) return true;
    double along_results = 0;
    double along_folds = 0;
    for (const Footprint::Load& load : footprint_.loads) {
      if (load.fold < 0 || load.is_count) continue;
      const int64_t width = ByteWidth(load.source->type());
      auto bytes = [&](const Index& direction) {
        const int64_t stride = std::abs(load.Address().CoefficientOf(Innermost(direction)));
        return static_cast<double>(load.source->shape().element_count()) *
               static_cast<double>(std::clamp(stride * width, width, kSectorBytes));
      };
      along_results += bytes(point_);
      along_folds += bytes(footprint_.folds[load.fold].step);
    }
    return along_folds < along_results;
  }

  // Whether it has the device to itself, and enough steps that nothing else in it matters.
  bool IsLargeFold() const {
    return !in_block_ && count_ * steps_ >= t::kMinStepsToShareLoads &&
           steps_ >= t::kMinStepsInPart;
  }

  bool IsStreamed(const Footprint::Load& load) const {
    const int64_t points = IsLargeFold()                ? largest_
                           : load.fold < 0 || in_block_ ? count_
                                                        : count_ * t::kMinStepsInThread;
    return !load.is_count && load.source->shape().element_count() * t::kNegligible > points;
  }

  // Of the widest element that moves.
  int64_t Width() const {
    int64_t width = 1;
    for (const Footprint::Load& load : footprint_.loads) {
      if (load.source->rank() == 0 || !IsStreamed(load)) continue;
      width = std::max<int64_t>(width, ByteWidth(load.source->type()));
    }
    for (const Element& element : work_.elements) {
      const Shape& shape = element.inst->shape();
      const ElementType type = (shape.is_tuple() ? shape.element(element.leaf) : shape).type();
      if (steps_ == 0 || IsComplex(type)) width = std::max<int64_t>(width, ByteWidth(type));
    }
    return width;
  }

  int64_t MaxLanes() const {
    const int64_t size = std::max({step_size_, footprint_.size - step_size_, int64_t{1}});
    return std::min({kGpuVectorBytes / Width(), PowerOfTwoBelow(t::kMaxCodeSize / size),
                     PowerOfTwoBelow(t::kMaxTotals / problem_.rows)});
  }

  bool IsBusy() const { return IsLargeFold() && StepSize() > t::kMaxIdleSizeOfByte * Width(); }
  int64_t StepSize() const { return (step_size_ + problem_.rows) * problem_.shared.strands; }

  // Whether neighbouring results need the same element in some step, as those of a product do.
  bool SharesOperand() const {
    return std::ranges::any_of(footprint_.loads, [&](const Footprint::Load& load) {
      return load.fold >= 0 && load.source->rank() > 0 && !load.is_count &&
             !load.Address().DependsOn(Innermost(point_));
    });
  }

  // Enough loads must be on their way to hide the latency of memory.
  int64_t ChooseUnroll(const ThreadPlan& plan) const {
    const int64_t lanes = plan.lanes * plan.fold_lanes;
    const int64_t bytes = lanes * Width();
    const int64_t most = bytes < 4 ? t::kMaxNarrowUnroll : t::kMaxUnroll;
    if (IsLargeFold() && plan.SharesFolds()) {
      return std::min({PowerOfTwoBelow(t::kMaxUnrolledSteps / (StepSize() * lanes)), most,
                       PowerOfTwoBelow(t::kBytesInFlight / bytes),
                       PowerOfTwoBelow(t::kMaxTotals / problem_.shared.strands)});
    }
    const int64_t size = std::max<int64_t>(footprint_.size, 1) * lanes;
    const int64_t copies = std::min(PowerOfTwoBelow(t::kMaxUnrolledSize / size), most);
    if (in_block_ || plan.SharesFolds()) return copies;
    if (steps_ > 0) return 1;
    // Here a thread gets as many items, so there must be plenty.
    return std::min({copies, PowerOfTwoBelow(kGpuVectorBytes / bytes),
                     PowerOfTwoBelow(count_ / lanes / available_)});
  }

  bool LoadsVectors(std::span<const Element> elements) {
    return std::ranges::all_of(Trace(context_, kernel_, elements).loads, [&](auto& load) {
      const int64_t size = load.source->shape().element_count();
      return !IsStreamed(load) || IsOneAccess(load.Address()) ||
             FindAlignedRun(context_, load.Address(), size, kMaxSpread);
    });
  }

  Index VectorIn(const Dims& sizes, int64_t lanes) {
    const IndexExpr item = context_.Variable({0, Product(sizes) / lanes - 1});
    return context_.Delinearize(item * lanes + context_.Lane(static_cast<int>(lanes)), sizes);
  }

  int64_t ChooseLanes() {
    // With folds to share, it takes fewer results to keep a block busy.
    const int64_t min_items = steps_ > 0 ? kWarpSize : in_block_ ? available_ : kBlockThreads;
    for (int64_t lanes = MaxLanes(); lanes > 1; lanes /= 2) {
      if (count_ / lanes < min_items) continue;
      if (count_ % lanes != 0 && (steps_ > 0 || count_ < t::kMinWithRemainder)) continue;
      const ThreadProblem::Work work = problem_.at(context_, VectorIn(problem_.sizes, lanes));
      if ((IsLargeFold() || IsOneAccess(work.store)) && LoadsVectors(work.elements)) return lanes;
    }
    return 1;
  }

  int64_t ChooseFoldLanes() {
    // Folds that feed the result through another shape are read at an index like this one.
    auto suits = [&](const Footprint::Fold& fold, int64_t lanes) {
      if (Words(fold) % lanes != 0) return false;
      const IndexExpr step = problem_.shared.Step(context_, VectorIn({Words(fold)}, lanes)[0], 0);
      return LoadsVectors(InputsOfSteps(context_, *fold.inst, {&step, 1}));
    };
    for (int64_t lanes = MaxLanes(); lanes > 1; lanes /= 2) {
      auto suits_lanes = [&](const Footprint::Fold& fold) { return suits(fold, lanes); };
      if (steps_ >= 2 * lanes && std::ranges::all_of(footprint_.folds, suits_lanes)) return lanes;
    }
    return 1;
  }

  // For one result, as an upper bound.
  int64_t BytesOfTotals() const {
    int64_t bytes = 0;
    for (const Footprint::Fold& fold : footprint_.folds) {
      for (const Shape& leaf : fold.inst->shape().Leaves()) {
        const int64_t width = fold.inst->Has(attr::kToApply)
                                  ? ByteWidth(leaf.type())
                                  : ByteWidth(AccumulatorType(*fold.inst));
        bytes += std::max<int64_t>(width, 4);
      }
    }
    return bytes;
  }

  // Whether each long fold is needed at one index for each result, so that its partial results can
  // be kept by the result's position.
  bool CanLeavePartials() const {
    absl::flat_hash_set<const Instruction*> dependent;
    for (const Footprint::Fold& fold : footprint_.folds) {
      if (!dependent.insert(fold.inst).second) return false;
    }
    for (const Instruction* member : kernel_.body()) {
      if (std::ranges::none_of(member->operands(),
                               [&](auto* x) { return dependent.contains(x); })) {
        continue;
      }
      if (!member->IsElementwise() && !member->Is(Opcode::kGetTupleElement) &&
          !member->Is(Opcode::kReshape) && !member->Is(Opcode::kTranspose)) {
        return false;
      }
      dependent.insert(member);
    }
    return true;
  }

  void ShareFolds(ThreadPlan& plan) const {
    const int64_t items = count_ / plan.lanes;
    const int64_t steps = steps_ / plan.fold_lanes;
    int64_t most = plan.threads;
    if (!plan.along_fold)
      most /= std::min(PowerOfTwoAbove(items), IsBusy() ? t::kBusyGroups : kWarpSize);
    const int64_t to_fill =
        in_block_ ? PowerOfTwoBelow(available_ / items) : PowerOfTwoBelow(2 * available_ / items);
    plan.fold_threads = std::min({to_fill, PowerOfTwoBelow(steps / t::kMinStepsInThread), most});
    if (plan.along_fold) {
      // Each total is merged with shuffles, so a thread that has several must take several steps.
      const int64_t sharers =
          plan.lanes * problem_.rows > 1
              ? std::max(PowerOfTwoBelow(steps / t::kMinStepsInThread), t::kMinBusyGroup)
              : kWarpSize;
      plan.fold_threads =
          std::max(plan.fold_threads, std::min({PowerOfTwoAbove(steps), sharers, kWarpSize}));
    }
    // A larger group leaves more of its merging to shuffles.
    while (!HasRoomToExchange(plan) && plan.fold_threads < kWarpSize) plan.fold_threads *= 2;
    if (!HasRoomToExchange(plan)) plan.fold_threads = plan.along_fold ? kWarpSize : 1;
    if (in_block_ || !CanLeavePartials()) return;
    const int64_t wanted = IsBusy() && !plan.along_fold ? 2 * available_ : available_;
    const int64_t parts = std::min({wanted / (items * plan.fold_threads),
                                    steps / (plan.fold_threads * t::kMinStepsInThread),
                                    steps / t::kMinStepsInPart, t::kMaxParts});
    if (parts >= t::kMinParts) plan.parts = PowerOfTwoBelow(parts);
  }

  const Kernel& kernel_;
  const ThreadProblem& problem_;
  int64_t count_;
  bool in_block_;
  int64_t available_;  // The threads that it takes to fill the device, or the block.
  IndexContext context_;
  Index point_;
  ThreadProblem::Work work_;
  Footprint footprint_;
  int64_t steps_ = 0;      // Of the longest fold, where strands count as one.
  int64_t step_size_ = 0;  // The code for a step of each fold.
  int64_t largest_ = 0;    // The elements of the largest array that a fold reads.
};

}  // namespace

absl::StatusOr<ThreadPlan> PlanThreads(const GpuRequest& request, const ThreadProblem& problem,
                                       const std::optional<ThreadPlan>& given) {
  Planner planner(request.kernel, request.device, problem);
  if (!given) return planner.Plan();
  HLOCC_RETURN_IF_ERROR(planner.Check(*given));
  return *given;
}

PartialResults::PartialResults(const Kernel& kernel, const ThreadPlan& plan) {
  if (plan.parts == 1) return;
  for (const Instruction* fold : OuterFolds(kernel)) {
    for (ElementType type : TotalTypes(*fold))
      arrays[fold].push_back(
          Reserve(Shape(type, {plan.parts, Product(ResultDims(kernel.root()))})));
  }
}

ThreadPlan PlanMerger(const ThreadPlan& plan, int64_t count) {
  // With many parts, a block takes only a sector of each, so that a thread has fewer to add.
  const int64_t most_groups = plan.parts > kWarpSize ? kSectorBytes / 4 : kWarpSize;
  const int64_t groups = std::min(PowerOfTwoAbove(count), most_groups);
  // No more threads exchange their results than did in the first launch, which had room for them.
  const int64_t most =
      plan.fold_threads > kWarpSize || !plan.along_fold ? PowerOfTwoBelow(plan.threads) : kWarpSize;
  const int64_t threads =
      std::clamp(groups * plan.parts, kWarpSize, plan.fold_threads == 1 ? kWarpSize : most);
  return {.threads = threads, .fold_threads = threads / groups, .unroll = t::kMaxUnroll};
}

}  // namespace hlocc
