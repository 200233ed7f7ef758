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

#include <cmath>
#include <deque>

#include "targets/gpu/kernels/attention_bounds.h"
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
        totals_(block) {
    for (const Instruction* matrix : layout_.row_matrices)
      rows_.emplace_back(block, matrix, layout_.tile_rows(), 1);
    for (const Instruction* matrix : layout_.key_matrices)
      keys_.emplace_back(block, matrix, layout_.keys, layout_.stages);
  }

  void Emit() {
    for (StagedMatrix& matrix : rows_) matrix.Fetch(block_.tile, 0);
    CommitCopies();
    if (layout_.skips) {
      WalkVisibleSlabs();
    } else {
      Walk(0, layout_.slabs);
    }
    totals_.WriteOutputs();
  }

 private:
  struct Visible {
    llvm::Value* begin;
    llvm::Value* end;
    Values hidden_terms;  // For each fold, if it is a maximum: a bound on those of hidden slabs.
  };

  llvm::Value* Real(double value) { return llvm::ConstantFP::get(b_.getFloatTy(), value); }

  // Each lane of a warp looks at its own slabs.
  Visible FindVisible() {
    const std::vector<AttentionForm::Fold>& folds = block_.form.folds;
    // All are maxima: of the hidden terms, of the end, and of the beginning with its sign turned.
    Values most(folds.size(), Real(-HUGE_VAL));
    most.insert(most.end(), {Real(0), Real(static_cast<double>(-layout_.slabs))});
    const int64_t trips = CeilDiv(layout_.slabs, kWarpSize);
    loops_.For(0, trips, {0, trips - 1}, most, [&](const IndexExpr& trip) {
      const IndexExpr slab =
          f_.indices().Clamp(trip * kWarpSize + block_.lane, {0, layout_.slabs - 1});
      TileBounds bounds(block_, slab);
      llvm::Value* is_hidden = bounds.IsHidden();
      for (size_t i = 0; i < folds.size(); ++i) {
        if (folds[i].op != Opcode::kMaximum) continue;
        llvm::Value* higher = b_.CreateMaximum(most[i], bounds.Of(folds[i].terms()).hi);
        most[i] = b_.CreateSelect(is_hidden, higher, most[i]);
      }
      llvm::Value* number = b_.CreateSIToFP(loops_.Evaluate(slab).value, b_.getFloatTy());
      size_t i = folds.size();
      for (llvm::Value* end : {b_.CreateFAdd(number, Real(1)), b_.CreateFNeg(number)}) {
        most[i] = b_.CreateSelect(is_hidden, most[i], b_.CreateMaximum(most[i], end));
        ++i;
      }
    });
    for (llvm::Value*& value : most) {
      for (int mask = 1; mask < kWarpSize && !llvm::isa<llvm::Constant>(value); mask *= 2)
        value = b_.CreateMaximum(value, f_.ShuffleXor(value, mask));
    }
    llvm::Value* end = most[folds.size()];
    llvm::Value* begin = b_.CreateMinimum(b_.CreateFNeg(most.back()), end);
    return {b_.CreateFPToSI(begin, b_.getInt32Ty()), b_.CreateFPToSI(end, b_.getInt32Ty()), most};
  }

  IndexExpr AsSlab(llvm::Value* number) {
    return loops_.Bind(loops_.Here(b_.CreateSExt(number, b_.getInt64Ty())), {0, layout_.slabs});
  }

  void WalkVisibleSlabs() {
    const std::vector<AttentionForm::Fold>& folds = block_.form.folds;
    const Visible visible = FindVisible();
    if (std::ranges::count(folds, Opcode::kMaximum, &AttentionForm::Fold::op) == 0)
      return Walk(AsSlab(visible.begin), AsSlab(visible.end));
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
        const IndexExpr begin = pick(visible.begin, b_.getInt32(0), visible.end);
        Walk(begin, pick(visible.end, visible.begin, b_.getInt32(layout_.slabs)));
        llvm::Value* is_done = b_.getTrue();
        for (int64_t i = 0; i < std::ssize(folds); ++i) {
          if (folds[i].op != Opcode::kMaximum) continue;
          is_done = b_.CreateAnd(is_done, totals_.Outweighs(i, visible.hidden_terms[i]));
        }
        carried = totals_.State();
        carried.push_back(b_.CreateIntrinsic(llvm::Intrinsic::nvvm_barrier_cta_red_or_aligned_all,
                                             {b_.getInt32(0), b_.CreateNot(is_done)}));
      });
    });
    KeepRolled(b_);
    totals_.SetState(carried);
  }

  void Walk(const IndexExpr& begin, const IndexExpr& end) {
    const int64_t lead = layout_.stages - 1;
    loops_.For(lead, [&](const IndexExpr& i) { Fetch(begin + i, end); });
    AwaitCopies(lead);
    if (layout_.holds_rows) {
      f_.Barrier();
      for (StagedMatrix& matrix : rows_) matrix.Hold();
    }
    Values carried = totals_.State();
    loops_.For(begin, end, {0, layout_.slabs - 1}, carried, [&](const IndexExpr& slab) {
      AwaitCopies(lead - 1);
      f_.Barrier();
      Fetch(slab + lead, end);
      const IndexExpr stage = StageOf(slab);
      auto scores = [&](const Instruction* dot) {
        return Find(keys_, dot->operand(1)).Scores(Find(rows_, dot->operand(0)), stage);
      };
      SlabTerms terms(block_, slab, scores);
      totals_.SetState(carried);
      totals_.AddSlab(terms, stage, [&](const Instruction* values) -> StagedMatrix& {
        return Find(keys_, values);
      });
      carried = totals_.State();
    });
    totals_.SetState(carried);
  }

  static StagedMatrix& Find(std::deque<StagedMatrix>& staged, const Instruction* matrix) {
    return *std::ranges::find(staged, matrix, &StagedMatrix::matrix);
  }

  IndexExpr StageOf(const IndexExpr& slab) {
    return AsVariable(loops_, f_.indices().Mod(slab, layout_.stages), layout_.stages);
  }

  // The copies of one slab are a group, which is empty for one past the end.
  void Fetch(const IndexExpr& slab, const IndexExpr& end) {
    loops_.If(loops_.Holds({{Guard{end - slab, {1, layout_.slabs}}}}).value, [&] {
      const IndexExpr number = AsVariable(loops_, slab, layout_.slabs);
      for (StagedMatrix& matrix : keys_) matrix.Fetch(number, StageOf(number));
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
  std::deque<StagedMatrix> rows_;
  std::deque<StagedMatrix> keys_;
};

// If the first tile does not see the last slab, as under a causal mask, the tiles are likely to
// grow longer, and so are taken in reverse.
IndexExpr LongestFirst(const AttentionBlock& first, const IndexExpr& turn) {
  llvm::IRBuilder<>& b = first.f.ir();
  LoopBuilder& loops = first.f.loops();
  const int64_t last = first.layout.tiles - 1;
  llvm::Value* reverses = TileBounds(first, first.layout.slabs - 1).IsHidden();
  llvm::Value* backwards = loops.Evaluate(last - turn).value;
  return loops.Bind(loops.Here(b.CreateSelect(reverses, backwards, loops.Evaluate(turn).value)),
                    {0, last});
}

}  // namespace

void EmitAttentionKernel(GpuJob& job) {
  const AttentionForm form = AttentionForm::Of(job.kernel).value();
  const AttentionLayout layout = LayOutAttention(form, job.device, *job.plan().attention).value();
  EmitSurveys(job, layout);
  const Dims grid = {CeilDiv(form.batches, layout.band), layout.tiles, layout.band};
  GpuFunction f(job, "attention", Product(grid), layout.threads());
  f.ir().GetInsertBlock()->getParent()->addFnAttr("nvvm.minctasm",
                                                  std::to_string(layout.resident_blocks));
  const Index at = AsVariables(f.loops(), f.block(), grid);
  const IndexExpr number = AsVariable(f.loops(), at[0] * layout.band + at[2], grid[0] * grid[2]);
  f.IfIn(number, {0, form.batches - 1}, [&](const IndexExpr& batch) {
    const IndexExpr tile = layout.skips ? LongestFirst({f, form, layout, batch, 0}, at[1]) : at[1];
    const AttentionBlock block(f, form, layout, batch, tile);
    Sweep(block).Emit();
  });
  f.Finish();
}

}  // namespace hlocc
