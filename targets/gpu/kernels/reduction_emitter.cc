// Folds that a group of threads shares (thread_plan.h). Each thread takes every n-th step. The
// partial results then meet in a fixed order: those of a warp through shuffles, those of a block
// through shared memory, and those of several blocks through the workspace and a second launch. The
// group's first thread computes what follows the folds.

#include "targets/codegen/elements/fold_emitter.h"
#include "targets/gpu/kernels/loop_emitter.h"

namespace hlocc {
namespace {

class Reduction {
 public:
  // With `partials`, a plan of several parts leaves its results there, and any other merges them.
  explicit Reduction(const LoopJob& job, IndexExpr part = 0,
                     const PartialResults* partials = nullptr)
      : job_(job),
        plan_(job.plan),
        f_(job.function),
        loops_(f_.loops()),
        part_(std::move(part)),
        partials_(partials),
        count_(Product(job.Sizes())),
        spacing_(plan_.along_fold ? 1 : plan_.groups()) {
    IndexContext& context = f_.indices();
    const IndexExpr& thread = f_.thread();
    rank_ = context.Mod(context.FloorDiv(thread, spacing_), plan_.fold_threads);
    group_ = plan_.along_fold ? context.FloorDiv(thread, plan_.fold_threads)
                              : context.Mod(thread, spacing_);
  }

  void Emit() {
    const int64_t items = count_ / plan_.lanes;
    loops_.For(Rounds(), [&](const IndexExpr& round) {
      const IndexExpr item =
          (round * job_.blocks.count + job_.blocks.index) * plan_.groups() + group_;
      // A group with no item still goes through the shuffles and barriers.
      std::vector<Guard> guards;
      if (item.Range().hi >= items) guards.push_back({item, {0, items - 1}});
      f_.BorrowShared([&] { EmitItem(f_.indices().Clamp(item, {0, items - 1}), guards); });
    });
  }

 private:
  struct Fold {
    Element element;
    Combiner combiner;
    Values totals;
    std::vector<ArrayRef> exchange;  // For each total: [lane, warp's entry].
  };

  int64_t Rounds() const {
    return CeilDiv(count_ / plan_.lanes, plan_.groups() * job_.blocks.count);
  }
  bool IsMerger() const { return partials_ != nullptr && plan_.parts == 1; }
  int StepLanes() const { return plan_.along_fold ? static_cast<int>(plan_.fold_lanes) : 1; }
  int64_t Span() const { return std::max(spacing_, kWarpSize); }  // The threads of one entry.
  int64_t WarpsInGroup() const { return CeilDiv(spacing_ * plan_.fold_threads, Span()); }

  // The results of an item. Where the lanes of a vector are steps, each result stands alone.
  std::vector<Index> ResultsOf(const IndexExpr& item) {
    IndexContext& context = f_.indices();
    const int lanes = static_cast<int>(plan_.lanes);
    std::vector<Index> indices;
    for (int i = 0; i < (plan_.along_fold ? lanes : 1); ++i) {
      const IndexExpr position = item * lanes + (plan_.along_fold ? i : context.Lane(lanes));
      const Index point = context.Delinearize(position, job_.Sizes());
      for (const Index& row : job_.shared.InEachRow(point, job_.region.sizes))
        indices.push_back(job_.region.At(row));
    }
    return indices;
  }

  void EmitItem(const IndexExpr& item, std::vector<Guard> guards) {
    const std::vector<Index> indices = ResultsOf(item);
    std::vector<Fold> folds = Accumulate(indices, loops_.Holds(guards).value);
    for (Fold& fold : folds) MergeInWarp(fold);
    if (WarpsInGroup() > 1) Publish(folds);
    guards.push_back({rank_, {0, 0}});
    loops_.If(loops_.Holds(guards).value, [&] {
      loops_.Fence([&] {
        for (Fold& fold : folds) {
          if (WarpsInGroup() > 1) MergeWarps(fold);
          if (plan_.parts > 1) {
            Leave(fold);
          } else {
            job_.emitter.Provide(fold.element,
                                 fold.combiner.Finish(fold.combiner.WithInitial(fold.totals)));
          }
        }
        if (plan_.parts == 1) job_.emitter.WriteOutputs(job_.outputs, indices);
      });
    });
  }

  // Each thread's own partial results.
  std::vector<Fold> Accumulate(std::span<const Index> indices, llvm::Value* active) {
    std::vector<Element> all;
    positions_.clear();
    for (const Index& index : indices) {
      for (const Element& fold : job_.emitter.LongFoldsOf(job_.emitter.kernel().OutputsAt(index))) {
        if (positions_.emplace(fold, Linearize(index, job_.region.sizes)).second)
          all.push_back(fold);
      }
    }
    std::vector<Fold> folds;
    for (auto first = all.begin(); first != all.end();) {
      const Dims sizes = FoldSizes(*first->inst);
      auto rest = std::stable_partition(
          first, all.end(), [&](const Element& fold) { return FoldSizes(*fold.inst) == sizes; });
      FoldGroup group(job_.emitter, {first, rest}, /*partial=*/true, StepLanes());
      loops_.If(active, group.carried(), [&] { loops_.Fence([&] { TakeSteps(group, sizes); }); });
      for (size_t i = 0; i < group.size(); ++i) {
        Combiner& combiner = group.combiner(i);
        folds.push_back(
            {group.fold(i), combiner,
             plan_.along_fold ? combiner.MergeLanes(group.Totals(i)) : group.Totals(i)});
      }
      first = rest;
    }
    return folds;
  }

  void TakeSteps(FoldGroup& group, const Dims& sizes) {
    IndexContext& context = f_.indices();
    const SharedLoads& shared = job_.shared;
    // A thread takes a run of words at a time. Of its steps, those that are not lanes take turns.
    const int64_t turns = plan_.fold_lanes / StepLanes() * shared.strands;
    const int64_t steps = IsMerger() ? partials_->arrays.at(group.fold(0).inst)[0].shape.dim(0)
                                     : Product(sizes) / shared.strands / plan_.fold_lanes;
    auto take = [&](const IndexExpr& run, int64_t turn) {
      if (IsMerger()) return MergePart(group, run);
      const IndexExpr word =
          run * plan_.fold_lanes + context.Lane(StepLanes()) + turn / shared.strands;
      group.Step(context.Delinearize(shared.Step(context, word, turn % shared.strands), sizes));
    };
    const IndexExpr own = part_ * plan_.fold_threads + rank_;
    const int64_t threads = plan_.parts * plan_.fold_threads;
    const int64_t rounds = steps / threads;
    const LoopNest nest{{rounds, turns},
                        {{.dims = {0, 1}, .extent = rounds * turns, .step = plan_.unroll * turns}}};
    IndexExpr run;
    group.Walk(nest, [&](const Index& at) {
      if (at[1] == 0) run = Split(at[0] * threads + own);
      take(run, at[1].constant());
    });
    if (steps % threads == 0) return;
    const IndexRange last{0, steps % threads - 1};
    loops_.If(loops_.Holds({{Guard{own, last}}}).value, group.carried(), [&] {
      run = Split(loops_.Bind(loops_.Here(loops_.Evaluate(own).value), last) + rounds * threads);
      for (int64_t turn = 0; turn < turns; ++turn) take(run, turn);
    });
  }

  // The same number of a run, as one variable for its block of strands and one for its place there.
  // Only then do the indices show which strand a step is in.
  IndexExpr Split(const IndexExpr& run) {
    const int64_t length = job_.shared.spacing / plan_.fold_lanes;
    if (length <= 1 || run.Range().hi < length) return run;
    IndexContext& context = f_.indices();
    const IndexExpr block = context.FloorDiv(run, length);
    return loops_.Bind(loops_.Evaluate(block), block.Range()) * length +
           loops_.Bind(loops_.Evaluate(context.Mod(run, length)), {0, length - 1});
  }

  void MergePart(FoldGroup& group, const IndexExpr& part) {
    for (size_t i = 0; i < group.size(); ++i) {
      Values partial;
      for (const ScratchArray& array : partials_->arrays.at(group.fold(i).inst)) {
        partial.push_back(
            job_.emitter.Read(f_.Workspace(array), {part, positions_.at(group.fold(i))}));
      }
      group.SetTotals(i, group.combiner(i).MergeUnordered(group.Totals(i), std::move(partial)));
    }
  }

  void Leave(const Fold& fold) {
    for (size_t i = 0; i < fold.totals.size(); ++i) {
      const ScratchArray& array = partials_->arrays.at(fold.element.inst)[i];
      job_.emitter.Write(f_.Workspace(array), {part_, positions_.at(fold.element)}, fold.totals[i]);
    }
  }

  void MergeInWarp(Fold& fold) {
    for (int64_t mask = spacing_; mask < std::min(spacing_ * plan_.fold_threads, kWarpSize);
         mask *= 2) {
      Values others;
      for (llvm::Value* total : fold.totals) {
        others.push_back(f_.ShuffleXor(total, static_cast<int>(mask)));
      }
      fold.totals = fold.combiner.MergeUnordered(fold.totals, std::move(others));
    }
  }

  // Each warp has an entry for each of its groups.
  Index Entry(const Fold& fold, const IndexExpr& warp) {
    IndexContext& context = f_.indices();
    return {context.Lane(LanesOf(fold.totals[0])),
            warp * spacing_ + context.Mod(f_.thread(), spacing_)};
  }

  void Publish(std::vector<Fold>& folds) {
    IndexContext& context = f_.indices();
    if (Rounds() > 1) f_.Barrier();  // The last round may still be reading.
    f_.IfIn(context.Mod(f_.thread(), Span()), {0, spacing_ - 1}, [&](const IndexExpr&) {
      for (Fold& fold : folds) {
        for (size_t i = 0; i < fold.totals.size(); ++i) {
          fold.exchange.push_back(
              f_.Shared(fold.combiner.types()[i],
                        {LanesOf(fold.totals[i]), f_.threads() / Span() * spacing_}));
          job_.emitter.Write(fold.exchange[i], Entry(fold, context.FloorDiv(f_.thread(), Span())),
                             fold.totals[i]);
        }
      }
    });
    f_.Barrier();
  }

  // In a group's first thread, which holds the totals of its first warp.
  void MergeWarps(Fold& fold) {
    const IndexExpr first = f_.indices().FloorDiv(f_.thread(), Span() * WarpsInGroup());
    for (int64_t warp = 1; warp < WarpsInGroup(); ++warp) {
      Values others;
      for (const ArrayRef& array : fold.exchange) {
        others.push_back(job_.emitter.Read(array, Entry(fold, first * WarpsInGroup() + warp)));
      }
      fold.totals = fold.combiner.MergeUnordered(fold.totals, std::move(others));
    }
  }

  const LoopJob& job_;
  const ThreadPlan& plan_;
  GpuFunction& f_;
  LoopBuilder& loops_;
  IndexExpr part_;
  const PartialResults* partials_;
  int64_t count_;
  int64_t spacing_;  // Between the threads of a group.
  IndexExpr group_;  // In its block.
  IndexExpr rank_;   // Of the thread in its group.
  // For each fold of the current item, the position of its results among the partial ones.
  absl::flat_hash_map<Element, IndexExpr> positions_;
};

}  // namespace

void EmitSharedFolds(const LoopJob& job) { Reduction(job).Emit(); }

void EmitFoldsInParts(GpuJob& job, const ThreadPlan& plan) {
  const Region whole{{}, ResultDims(job.kernel.root())};
  const int64_t count = Product(whole.sizes);
  const PartialResults partials(job.kernel, plan);
  auto launch = [&](std::string_view role, const ThreadPlan& stage, const SharedLoads& shared) {
    const int64_t blocks =
        CeilDiv(Product(Collapse(whole.sizes, shared.rows)) / stage.lanes, stage.groups());
    GpuFunction f(job, role, blocks * stage.parts, stage.threads);
    const Index block = f.indices().Delinearize(f.block(), {stage.parts, blocks});
    const LoopJob loop{f, f.emitter(), f.outputs(), whole, stage, {block[1], blocks}, shared};
    Reduction(loop, block[0], &partials).Emit();
    f.Finish();
  };
  launch("parts", plan, FindSharedLoads(job.kernel));
  launch("merge", PlanMerger(plan, count), {});
}

}  // namespace hlocc
