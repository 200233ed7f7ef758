// Emits one sweep of attention as attention_plan.h describes it:
//
//   for each group of panels in this task's share of a batch:
//     pack their rows
//     for each chunk of keys:
//       for each panel from which the chunk is not hidden:
//         pack the chunk, unless that is done
//         add it to the panel's totals
//     run the epilogues

#include "targets/cpu/kernels/attention_folds.h"
#include "targets/cpu/kernels/attention_skipping.h"

namespace hlocc {
namespace {

// The panels that run together.
class PanelGroup {
 public:
  // They are `count` of the batch's turns, from `first` on. `skipper` may be null.
  PanelGroup(SweepTask& task, ChunkSkipper* skipper, IndexExpr batch, IndexExpr first,
             IndexExpr count)
      : task_(task),
        layout_(task.layout),
        loops_(task.loops),
        b_(task.b),
        skipper_(skipper),
        batch_(std::move(batch)),
        first_(std::move(first)),
        count_(std::move(count)) {}

  void Emit() {
    Values none;
    ForEachPanel(none, [&](const SweepPanel& panel) {
      task_.PackRows(panel);
      PanelFolds(task_, panel).Clear();
      if (skipper_ != nullptr) skipper_->Clear(panel);
    });
    if (skipper_ == nullptr) {
      TakeChunks([&](const SweepPanel&, const IndexExpr&) { return b_.getTrue(); });
    } else if (!skipper_->may_reconsider()) {
      TakeChunks([&](const SweepPanel& panel, const IndexExpr& chunk) {
        return b_.CreateNot(skipper_->IsHidden(panel, chunk));
      });
    } else {
      TakeVisibleChunksFirst();
    }
    ForEachPanel(none, [&](const SweepPanel& panel) { PanelFolds(task_, panel).WriteOutputs(); });
  }

 private:
  // Under a causal mask the work grows from panel to panel. So the first and the last take turns,
  // and then the next from each end, and any share of those turns is a fair one.
  IndexExpr PanelAt(const IndexExpr& turn) {
    if (skipper_ == nullptr) return turn;
    const IndexExpr pair = task_.indices.FloorDiv(turn, 2);
    llvm::Value* is_odd = loops_.Holds({{Guard{turn - pair * 2, {1, 1}}}}).value;
    llvm::Value* early = loops_.Evaluate(pair).value;
    llvm::Value* late = loops_.Evaluate(layout_.batch_panels - 1 - pair).value;
    return loops_.Bind(loops_.Here(b_.CreateSelect(is_odd, early, late)),
                       {0, layout_.batch_panels - 1});
  }

  void ForEachPanel(Values& carried, absl::FunctionRef<void(const SweepPanel&)> body) {
    loops_.For(0, count_, {0, layout_.panels - 1}, carried, [&](const IndexExpr& slot) {
      body({batch_, PanelAt(task_.Name(first_ + slot, layout_.batch_panels)), slot});
    });
  }

  void TakeChunks(absl::FunctionRef<llvm::Value*(const SweepPanel&, const IndexExpr&)> takes) {
    loops_.For(layout_.chunks, [&](const IndexExpr& number) {
      const SweepChunk chunk = task_.Chunk(number);
      Values is_packed = {b_.getFalse()};
      ForEachPanel(is_packed, [&](const SweepPanel& panel) {
        loops_.If(takes(panel, number), is_packed, [&] {
          loops_.If(b_.CreateNot(is_packed[0]), [&] { task_.PackKeys(batch_, chunk); });
          PanelFolds(task_, panel).AddChunk(chunk);
          is_packed[0] = b_.getTrue();
        });
      });
    });
  }

  // A second round has the hidden chunks, for the panels that turn out to need them.
  void TakeVisibleChunksFirst() {
    Values goes_on = {b_.getTrue()};
    loops_.For(0, 2, {0, 1}, goes_on, [&](const IndexExpr& round) {
      llvm::Value* is_first = loops_.Holds({{Guard{round, {0, 0}}}}).value;
      loops_.If(goes_on[0], goes_on, [&] {
        TakeChunks([&](const SweepPanel& panel, const IndexExpr& chunk) {
          llvm::Value* is_hidden = skipper_->IsHidden(panel, chunk);
          llvm::Value* is_pending = task_.Read(layout_.is_pending, {panel.slot});
          return b_.CreateSelect(is_first, b_.CreateNot(is_hidden),
                                 b_.CreateAnd(is_hidden, is_pending));
        });
        goes_on[0] = b_.getFalse();
        ForEachPanel(goes_on, [&](const SweepPanel& panel) {
          llvm::Value* is_pending = skipper_->NeedsHidden(panel);
          task_.Write(layout_.is_pending, {panel.slot}, is_pending);
          goes_on[0] = b_.CreateOr(goes_on[0], is_pending);
        });
      });
    });
  }

  SweepTask& task_;
  const SweepLayout& layout_;
  LoopBuilder& loops_;
  llvm::IRBuilder<>& b_;
  ChunkSkipper* skipper_;
  const IndexExpr batch_;
  const IndexExpr first_;
  const IndexExpr count_;
};

}  // namespace

void EmitAttentionKernel(KernelJob& job) {
  const AttentionForm form = AttentionForm::Of(job.kernel).value();
  const SweepLayout layout(form, job.plan().sweep.value());
  SweepTask task(job, form, layout);
  IndexContext& indices = task.indices;
  const int64_t each = layout.batch_panels;
  const int64_t all = form.batches * each;
  auto boundary = [&](const IndexExpr& share) {
    return task.Name(indices.FloorDiv(share * all, job.share.count), all + 1);
  };
  const IndexExpr begin = boundary(job.share.index);
  const IndexExpr end = boundary(job.share.index + 1);
  auto run_batch = [&](const IndexExpr& batch) {
    const IndexExpr first = indices.Clamp(begin - batch * each, {0, each});
    const IndexExpr count =
        task.Name(indices.Clamp(end - batch * each, {0, each}) - first, each + 1);
    std::optional<ChunkSkipper> skipper;
    if (layout.skips) skipper.emplace(task, batch);
    const IndexExpr groups = indices.FloorDiv(count + (layout.panels - 1), layout.panels);
    job.loops.For(0, groups, {0, (each - 1) / layout.panels}, [&](const IndexExpr& group) {
      const IndexExpr done = group * layout.panels;
      PanelGroup(task, skipper ? &*skipper : nullptr, batch, first + done,
                 indices.Clamp(count - done, {1, layout.panels}))
          .Emit();
    });
  };
  job.loops.For(indices.FloorDiv(begin, each), indices.FloorDiv(end + (each - 1), each),
                {0, form.batches - 1}, run_batch);
}

}  // namespace hlocc
