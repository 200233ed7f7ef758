// Emits one sweep of attention as attention_plan.h describes it. Each block runs
//
//   fetch the lines of its rows, and the first slabs
//   for each slab:
//     wait for it, and start to fetch a later one into the stage that the last one left
//     multiply the scores, do the elementwise work, and add the terms to the totals
//   run the epilogues
//
// A block that skips first finds the range outside which every slab is hidden: its terms are all
// zero, and its values finite. The terms of a maximum are never neutral in that way, so a slab
// counts as hidden if they are far below zero. Once the range is done, the block knows whether its
// maxima outweigh them. If not, as in a row that is masked whole, it takes the other slabs too.

#include <llvm/IR/IntrinsicsNVPTX.h>

#include "targets/gpu/kernels/attention_bounds.h"
#include "targets/gpu/kernels/attention_skipping.h"
#include "targets/gpu/kernels/attention_totals.h"
#include "targets/gpu/kernels/emitters.h"
#include "targets/gpu/kernels/product_block.h"

namespace hlocc {
namespace {

class Sweep {
 public:
  explicit Sweep(const AttentionBlock& block)
      : block_(block),
        layout_(block.layout),
        f_(block.f),
        loops_(f_.loops()),
        b_(f_.ir()),
        totals_(block),
        multiplier_(layout_.uses_groups ? MakeGroupMultiplier(block) : MakeWarpMultiplier(block)) {}

  // Returns whether the block needs a second try, or null if it never does.
  llvm::Value* Emit() {
    multiplier_->FetchRows();
    CommitCopies();
    if (layout_.skips) {
      WalkVisibleSlabs();
    } else {
      Walk(0, layout_.slabs);
    }
    totals_.Finish();
    if (!layout_.cuts_weights()) {
      totals_.WriteOutputs();
      return nullptr;
    }
    llvm::Value* doubt = AnyInBlock(totals_.IsInDoubt());
    loops_.If(b_.CreateNot(doubt), [&] { totals_.WriteOutputs(); });
    return doubt;
  }

 private:
  IndexExpr AsSlab(llvm::Value* number) {
    return loops_.Bind(loops_.Here(b_.CreateSExt(number, b_.getInt64Ty())), {0, layout_.slabs});
  }

  // Also a barrier.
  llvm::Value* AnyInBlock(llvm::Value* condition) {
    llvm::Value* any = b_.CreateIntrinsic(llvm::Intrinsic::nvvm_barrier_cta_red_or_aligned_all,
                                          {b_.getInt32(0), condition});
    // Or ptxas would take what depends on it to diverge.
    return f_.ShuffleFrom(any, b_.getInt32(0));
  }

  void WalkVisibleSlabs() {
    const std::vector<AttentionForm::Fold>& folds = block_.form.folds;
    const VisibleSlabs visible = FindVisibleSlabs(block_);
    if (!block_.form.masks.empty()) open_ = visible.open;
    if (std::ranges::count(folds, Opcode::kMaximum, &AttentionForm::Fold::op) == 0)
      return Walk(AsSlab(visible.needed.begin), AsSlab(visible.needed.end));
    // Round 0 has the visible slabs, round 1 those before them, and round 2 those after.
    Values carried = totals_.State();
    carried.push_back(b_.getTrue());
    loops_.For(0, 3, {0, 2}, carried, [&](const IndexExpr& round) {
      loops_.If(carried.back(), carried, [&] {
        auto pick = [&](llvm::Value* first, llvm::Value* second, llvm::Value* third) {
          auto is = [&](int64_t n) { return loops_.Holds({{Guard{round, {n, n}}}}).value; };
          return AsSlab(b_.CreateSelect(is(0), first, b_.CreateSelect(is(1), second, third)));
        };
        totals_.SetState(carried);
        const IndexExpr begin = pick(visible.needed.begin, b_.getInt32(0), visible.needed.end);
        Walk(begin, pick(visible.needed.end, visible.needed.begin, b_.getInt32(layout_.slabs)));
        llvm::Value* is_done = b_.getTrue();
        for (int64_t i = 0; i < std::ssize(folds); ++i) {
          if (folds[i].op != Opcode::kMaximum) continue;
          is_done = b_.CreateAnd(is_done, totals_.Outweighs(i, visible.hidden_terms[i]));
        }
        carried = totals_.State();
        carried.push_back(AnyInBlock(b_.CreateNot(is_done)));
      });
    });
    KeepRolled(b_);
    totals_.SetState(carried);
  }

  void Walk(const IndexExpr& begin, const IndexExpr& end) {
    const int64_t lead = layout_.stages - 1;
    loops_.For(lead, [&](const IndexExpr& i) { Fetch(begin + i, end); });
    AwaitCopies(lead);
    multiplier_->TakeRows();
    Values carried = totals_.State();
    loops_.For(begin, end, {0, layout_.slabs - 1}, carried, [&](const IndexExpr& slab) {
      AwaitCopies(lead - 1);
      multiplier_->Publish();
      Fetch(slab + lead, end);
      const IndexExpr stage = StageOf(slab);
      SlabTerms terms(block_, slab, open_ ? open_->Has(loops_, slab) : nullptr);
      terms.SetScores(multiplier_->Scores(stage));
      totals_.SetState(carried);
      totals_.AddSlab(terms, *multiplier_, stage);
      carried = totals_.State();
    });
    totals_.SetState(carried);
  }

  IndexExpr StageOf(const IndexExpr& slab) {
    return AsVariable(loops_, f_.indices().Mod(slab, layout_.stages), layout_.stages);
  }

  // The copies of one slab are a group, which is empty for one past the end.
  void Fetch(const IndexExpr& slab, const IndexExpr& end) {
    loops_.If(loops_.Holds({{Guard{end - slab, {1, layout_.slabs}}}}).value, [&] {
      const IndexExpr number = AsVariable(loops_, slab, layout_.slabs);
      multiplier_->FetchKeys(number, StageOf(number));
    });
    CommitCopies();
  }

  void CommitCopies() { b_.CreateIntrinsic(llvm::Intrinsic::nvvm_cp_async_commit_group, {}); }
  void AwaitCopies(int64_t groups_left) {
    b_.CreateIntrinsic(llvm::Intrinsic::nvvm_cp_async_wait_group, {b_.getInt32(groups_left)});
  }

  const AttentionBlock& block_;
  const AttentionLayout& layout_;
  GpuFunction& f_;
  LoopBuilder& loops_;
  llvm::IRBuilder<>& b_;
  AttentionTotals totals_;
  std::unique_ptr<AttentionMultiplier> multiplier_;
  std::optional<SlabRange> open_;
};

Dims GridOf(const AttentionForm& form, const AttentionLayout& layout) {
  return {CeilDiv(form.batches, layout.band), layout.tiles, layout.band};
}

// Runs `body` with the block's batch and tile, if it has any.
void AtPlaceOfBlock(GpuFunction& f, const AttentionForm& form, const AttentionLayout& layout,
                    absl::FunctionRef<void(const IndexExpr&, const IndexExpr&)> body) {
  const Dims grid = GridOf(form, layout);
  const Index at = AsVariables(f.loops(), f.block(), grid);
  const IndexExpr number = AsVariable(f.loops(), at[0] * layout.band + at[2], grid[0] * grid[2]);
  f.IfIn(number, {0, form.batches - 1}, [&](const IndexExpr& batch) {
    body(batch, layout.skips ? LongestFirst({f, form, layout, batch, 0}, at[1]) : at[1]);
  });
}

void EmitSecondTry(GpuFunction& f, const AttentionForm& form, const AttentionLayout& first) {
  const AttentionLayout layout = LayOutSecondTry(form, first);
  f.StartAfresh([&] {
    AtPlaceOfBlock(f, form, first, [&](const IndexExpr& batch, const IndexExpr& tile) {
      const AttentionBlock block(f, form, layout, batch, tile);
      Sweep(block).Emit();
    });
  });
}

}  // namespace

void EmitAttentionKernel(GpuJob& job) {
  const AttentionForm form = AttentionForm::Of(job.kernel).value();
  const AttentionLayout layout =
      LayOutAttention(form, job.device, job.arithmetic.fp, *job.plan().attention).value();
  EmitSurveys(job, layout);
  GpuFunction f(job, "attention", Product(GridOf(form, layout)), layout.threads());
  f.ir().GetInsertBlock()->getParent()->addFnAttr("nvvm.minctasm",
                                                  std::to_string(layout.resident_blocks));
  AtPlaceOfBlock(f, form, layout, [&](const IndexExpr& batch, const IndexExpr& tile) {
    const AttentionBlock block(f, form, layout, batch, tile);
    llvm::Value* is_in_doubt = nullptr;
    f.BorrowShared([&] { is_in_doubt = Sweep(block).Emit(); });
    if (is_in_doubt != nullptr) f.loops().If(is_in_doubt, [&] { EmitSecondTry(f, form, layout); });
  });
  f.Finish();
}

}  // namespace hlocc
