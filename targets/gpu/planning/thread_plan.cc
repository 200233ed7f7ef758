#include "targets/gpu/planning/thread_plan.h"

#include <absl/container/flat_hash_set.h>

#include "lib/analysis/reducer.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = gpu_tuning;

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
      steps_ = std::max(steps_, Product(FoldSizes(*fold.inst)));
    }
  }

  ThreadPlan Plan() {
    ThreadPlan plan{.threads = in_block_ ? problem_.block_threads : kBlockThreads};
    const bool may_share = CanShareFolds();
    plan.along_fold = may_share && PrefersAlongFold();
    if (plan.along_fold) {
      plan.fold_lanes = ChooseFoldLanes();
    } else {
      plan.lanes = ChooseLanes();
    }
    if (may_share) ShareFolds(plan);
    const int64_t size = std::max<int64_t>(footprint_.size, 1) * plan.lanes * plan.fold_lanes;
    plan.unroll = std::min(PowerOfTwoBelow(t::kMaxUnrolledSize / size), t::kMaxUnroll);
    if (!in_block_ && (plan.along_fold || !plan.SharesFolds())) {
      plan.threads = ThreadsFor(CeilDiv(count_, plan.lanes) * plan.fold_threads);
    }
    return plan;
  }

  absl::Status Check(const ThreadPlan& plan) const {
    if (in_block_ && plan.threads != problem_.block_threads)
      return Error("its 'block' must be that of its fusion, {}", problem_.block_threads);
    if (plan.threads == 0 || plan.threads % kWarpSize != 0)
      return Error("'block' must be a multiple of {}", kWarpSize);
    if (plan.lanes > count_) return Error("it has fewer results than 'lanes'");
    if (plan.along_fold ? plan.lanes > 1 || !plan.SharesFolds() : plan.fold_lanes > 1)
      return Error("'along_fold' needs a 'group' or 'parts', and has 'fold_lanes' for 'lanes'");
    return plan.SharesFolds() ? CheckSharing(plan) : absl::OkStatus();
  }

 private:
  absl::Status CheckSharing(const ThreadPlan& plan) const {
    if (!CanShareFolds()) return Error("it has no fold that a 'group' or 'parts' could share");
    if (plan.threads % plan.fold_threads != 0 ||
        (!plan.along_fold && plan.threads != PowerOfTwoBelow(plan.threads))) {
      return Error("'block' must be a multiple of 'group', and a power of two unless 'along_fold'");
    }
    auto is_uneven = [&](auto& fold) {
      return Product(FoldSizes(*fold.inst)) % plan.fold_lanes != 0;
    };
    if (count_ % plan.lanes != 0 || std::ranges::any_of(footprint_.folds, is_uneven))
      return Error("'lanes' must divide its results, and 'fold_lanes' the steps of its folds");
    if (plan.fold_threads > MostInGroup(plan))
      return Error("so large a 'group' has no room in shared memory for its totals");
    if (plan.parts > 1 && (in_block_ || !CanLeavePartials()))
      return Error("its folds cannot be cut into 'parts'");
    return absl::OkStatus();
  }

  int64_t MostInGroup(const ThreadPlan& plan) const {
    if (ExchangedBytes(plan) * plan.threads <= kMaxExchangeBytes) return plan.threads;
    return plan.along_fold ? kWarpSize : 1;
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
      if (load.fold < 0 || load.source->Is(Opcode::kIota)) continue;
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

  bool IsStreamed(const Footprint::Load& load) const {
    const int64_t points = load.fold < 0 || in_block_ ? count_ : count_ * t::kMinStepsInThread;
    return !load.source->Is(Opcode::kIota) &&
           load.source->shape().element_count() * t::kNegligible > points;
  }

  int64_t MaxLanes() const {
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
    return std::min(kGpuVectorBytes / width,
                    PowerOfTwoBelow(t::kMaxCodeSize / std::max<int64_t>(footprint_.size, 1)));
  }

  bool LoadsVectors(std::span<const Element> elements) {
    return std::ranges::all_of(Trace(context_, kernel_, elements).loads, [&](auto& load) {
      return !IsStreamed(load) || IsOneAccess(load.Address());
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
      if (IsOneAccess(work.store) && LoadsVectors(work.elements)) return lanes;
    }
    return 1;
  }

  int64_t ChooseFoldLanes() {
    // Folds that feed the result through another shape are read at an index like this one.
    auto suits = [&](const Footprint::Fold& fold, int64_t lanes) {
      const Dims sizes = FoldSizes(*fold.inst);
      if (Product(sizes) % lanes != 0) return false;
      std::vector<Element> inputs;
      const Index index = context_.Variables(ResultDims(*fold.inst));
      for (const Read& read : FoldReadsOf(context_, *fold.inst, index, VectorIn(sizes, lanes))) {
        inputs.push_back({read.operand, read.index});
      }
      return LoadsVectors(inputs);
    };
    for (int64_t lanes = MaxLanes(); lanes > 1; lanes /= 2) {
      auto suits_lanes = [&](const Footprint::Fold& fold) { return suits(fold, lanes); };
      if (steps_ >= 2 * lanes && std::ranges::all_of(footprint_.folds, suits_lanes)) return lanes;
    }
    return 1;
  }

  // What each thread would put into shared memory for the others, as an upper bound.
  int64_t ExchangedBytes(const ThreadPlan& plan) const {
    int64_t bytes = 0;
    for (const Footprint::Fold& fold : footprint_.folds) {
      for (const Shape& leaf : fold.inst->shape().Leaves()) {
        const int64_t width = fold.inst->Has(attr::kToApply)
                                  ? ByteWidth(leaf.type())
                                  : ByteWidth(AccumulatorType(*fold.inst));
        bytes += std::max<int64_t>(width, 4) * plan.lanes;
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
    if (!plan.along_fold) most /= std::min(PowerOfTwoAbove(items), kWarpSize);
    most = std::min(most, MostInGroup(plan));
    const int64_t to_fill =
        in_block_ ? PowerOfTwoBelow(available_ / items) : PowerOfTwoBelow(2 * available_ / items);
    plan.fold_threads = std::min({to_fill, PowerOfTwoBelow(steps / t::kMinStepsInThread), most});
    if (plan.along_fold) {
      plan.fold_threads = std::max(plan.fold_threads, std::min(PowerOfTwoAbove(steps), kWarpSize));
    }
    if (in_block_ || !CanLeavePartials()) return;
    const int64_t parts = std::min({available_ / (items * plan.fold_threads),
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
  int64_t steps_ = 0;  // Of the longest fold.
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
  const int64_t groups = std::min(PowerOfTwoAbove(count), kWarpSize);
  // No more threads exchange their results than did in the first launch, which had room for them.
  const int64_t most =
      plan.fold_threads > kWarpSize || !plan.along_fold ? PowerOfTwoBelow(plan.threads) : kWarpSize;
  const int64_t threads =
      std::clamp(groups * plan.parts, kWarpSize, plan.fold_threads == 1 ? kWarpSize : most);
  return {.threads = threads, .fold_threads = threads / groups, .unroll = t::kMaxUnroll};
}

}  // namespace hlocc
