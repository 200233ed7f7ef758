#include "targets/cpu/planning/loop_plan.h"

#include <algorithm>

#include "lib/analysis/reducer.h"
#include "passes/planning/kernel_kind.h"
#include "targets/cpu/planning/loop_draft.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

struct LoopChoice {
  LoopNest nest;
  FoldNests folds;
  Dims prefetch;
};

void ChooseLoops(LoopDraft& draft, bool may_have_lanes) {
  while (SplitDimension(draft)) Analyze(draft);
  MergeLoops(draft);
  if (may_have_lanes) ChooseVector(draft);
  for (const Footprint::Fold& fold : draft.footprint.folds) ShapeFold(draft, fold);
  if (draft.features.wants_small_code) return;
  JamLoops(draft);
  for (const Footprint::Fold& fold : draft.footprint.folds) {
    ChooseTotals(draft, fold);
    UnrollFields(draft, fold);
  }
}

LoopChoice Choose(const CpuRequest& request, const LoopProblem& problem, bool may_have_lanes) {
  LoopDraft draft{request, problem};
  Analyze(draft);
  may_have_lanes &= draft.features.has_vectors;
  if (!may_have_lanes || !StreamStrips(draft)) ChooseLoops(draft, may_have_lanes);
  CutAtBorders(draft);
  int64_t size = std::max<int64_t>(draft.footprint.size, 1);
  for (const Loop& loop : draft.loops) size *= loop.vector ? loop.Iterations() : loop.extent;
  if (size <= (draft.features.wants_small_code ? t::kMaxSmallUnrolledSize : t::kMaxUnrolledSize) &&
      draft.footprint.folds.empty() && Product(draft.problem.sizes) <= t::kMaxUnrolledElements) {
    for (Loop& loop : draft.loops) loop.unrolled = true;
  }
  TileTranspose(draft);
  RepeatScalarBody(draft);
  return {{std::move(draft.sizes), std::move(draft.loops)},
          std::move(draft.folds),
          std::move(draft.prefetch)};
}

// The times that a nest's body is emitted.
double CopiesIn(const LoopNest& nest) {
  double copies = 1;
  for (const Loop& loop : nest.loops) {
    copies *= static_cast<double>(loop.unrolled ? loop.Iterations() : std::ssize(loop.breaks) + 1);
    if (!loop.vector) copies *= static_cast<double>(loop.step);
  }
  return copies;
}

double CopiesIn(const KernelPlan& plan) {
  double most = 1;
  for (const LoopNest& fold : plan.folds) {
    const int64_t rows = fold.Lanes() > 1 ? plan.loops->Lanes() : 1;
    most = std::max(most, CopiesIn(fold) * static_cast<double>(rows));
  }
  return CopiesIn(*plan.loops) * most;
}

// Chooses the parts that `given` leaves out. Lanes in one are no reason for lanes in the other.
void Complete(const CpuRequest& request, const LoopProblem& problem,
              std::span<const Instruction* const> folds, const KernelPlan& given,
              KernelPlan& plan) {
  LoopChoice choice{LoopNest::Plain(problem.sizes)};
  if ((!given.loops || given.folds.size() < folds.size()) && Product(problem.sizes) > 0) {
    const bool may_have_lanes =
        given.loops
            ? given.loops->Lanes() > 1
            : std::ranges::all_of(given.folds, [](auto& fold) { return fold.Lanes() == 1; });
    choice = Choose(request, problem, may_have_lanes);
  }
  const bool may_both_have_lanes = choice.nest.Lanes() > 1;
  plan.loops = given.loops.value_or(std::move(choice.nest));
  plan.folds = given.folds;
  if (plan.kind == KernelKind::kLoop && request.fusion == nullptr)
    plan.prefetch = given.loops || !given.prefetch.empty() ? given.prefetch : choice.prefetch;
  if (!given.folds.empty()) return;
  for (const Instruction* fold : folds) {
    const auto found = choice.folds.find(fold);
    const bool suits =
        found != choice.folds.end() &&
        (found->second.Lanes() == 1 || plan.loops->Lanes() == 1 || may_both_have_lanes);
    plan.folds.push_back(suits ? found->second : LoopNest::Plain(FoldSizes(*fold)));
  }
}

absl::Status CheckLoops(const LoopNest& nest, const LoopProblem& problem) {
  if (Product(nest.sizes) != Product(problem.sizes)) {
    return Error("'loops' walks [{}], but the kernel has the points [{}]",
                 fmt::join(nest.sizes, ","), fmt::join(problem.sizes, ","));
  }
  const auto vector = std::ranges::find_if(nest.loops, &Loop::vector);
  if (vector == nest.loops.end() || problem.scalar_dims.empty() || Product(nest.sizes) == 0)
    return absl::OkStatus();
  IndexContext context;
  const Index variables = context.Variables(nest.sizes);
  const Index point = context.Reshape(variables, nest.sizes, problem.sizes);
  for (int64_t scalar : problem.scalar_dims) {
    auto moves = [&](int64_t dim) {
      return !variables[dim].is_constant() && point[scalar].DependsOn(variables[dim].AsAtom());
    };
    if (std::ranges::any_of(vector->dims, moves))
      return Error("dimension {} must be walked a point at a time, without lanes", scalar);
  }
  return absl::OkStatus();
}

absl::Status CheckFold(const Instruction& fold, const LoopNest& nest) {
  if (nest.sizes != FoldSizes(fold)) {
    return Error("'{}' folds [{}], not [{}]", fold.name(), fmt::join(FoldSizes(fold), ","),
                 fmt::join(nest.sizes, ","));
  }
  Dims order;
  for (const Loop& loop : nest.loops) {
    order = Concat(order, loop.dims);
    if (loop.tile > 0) return Error("the loops of a fold have no 'tile'");
    if (!loop.vector && loop.step > 1 && (&loop != &nest.loops.back() || nest.Lanes() > 1))
      return Error("only the last loop of a fold can have a 'step', and only if none has lanes");
  }
  if (!std::ranges::is_sorted(order)) return Error("a fold walks its dimensions in their order");
  if (std::ranges::all_of(nest.loops, [](auto& loop) { return loop.step == 1; }))
    return absl::OkStatus();
  if (!CanFoldAcrossLanes(fold))
    return Error("the steps of '{}' must be taken in order, so it can have no lanes or step",
                 fold.name());
  return absl::OkStatus();
}

}  // namespace

absl::Status PlanLoops(const CpuRequest& request, const LoopProblem& problem, KernelPlan& plan) {
  const std::vector<const Instruction*> folds = OuterFolds(request.kernel);
  const KernelPlan& given = request.given;
  Complete(request, problem, folds, given, plan);
  if (given.loops) HLOCC_RETURN_IF_ERROR(CheckLoops(*given.loops, problem));
  if (plan.folds.size() != folds.size()) {
    return Error("'folds' has {} nest(s), but the kernel has {} long fold(s)", plan.folds.size(),
                 folds.size());
  }
  for (size_t i = 0; i < given.folds.size(); ++i)
    HLOCC_RETURN_IF_ERROR(CheckFold(*folds[i], plan.folds[i]));
  if (CopiesIn(plan) <= t::kMaxCopiesOfGivenPlan) return absl::OkStatus();
  KernelPlan own;  // A long concatenation needs as many.
  Complete(request, problem, folds, {}, own);
  if (CopiesIn(plan) <= CopiesIn(own)) return absl::OkStatus();
  return Error("its loops would copy their body {} times, and the limit is {}", CopiesIn(plan),
               t::kMaxCopiesOfGivenPlan);
}

}  // namespace hlocc
