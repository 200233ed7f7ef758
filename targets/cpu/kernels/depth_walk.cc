#include "targets/cpu/kernels/depth_walk.h"

#include <llvm/IR/MDBuilder.h>

namespace hlocc {
namespace {

// LLVM takes every loop to be equally long. It would spill the sums of the micro-kernel, to keep
// registers for an epilogue that lies in as many loops.
void MarkAsHot(llvm::BasicBlock& latch) {
  auto* branch = llvm::dyn_cast_or_null<llvm::BranchInst>(latch.getTerminator());
  if (branch == nullptr || !branch->isConditional()) return;
  branch->setMetadata(llvm::LLVMContext::MD_prof,
                      llvm::MDBuilder(latch.getContext()).createLikelyBranchWeights());
}

}  // namespace

DepthWalk::DepthWalk(LoopBuilder& loops, LoopNest block, int64_t steps_between_pauses)
    : loops_(loops), block_(std::move(block)) {
  int64_t inside = 1;
  for (size_t level = block_.loops.size(); level-- > 0; inside *= block_.loops[level].extent) {
    const Loop& loop = block_.loops[level];
    if (loop.unrolled || loop.extent * inside < steps_between_pauses) continue;
    const int64_t stretches = std::min(loop.extent * inside / steps_between_pauses, loop.extent);
    paused_ = level;
    stretch_ = CeilDiv(loop.extent, stretches);
    pauses_ = Product(block_.sizes) / inside / loop.extent * CeilDiv(loop.extent, stretch_);
    return;
  }
}

void DepthWalk::Emit(const Work& work, Values& sums) const {
  if (work.pause && !paused_) work.pause(0);
  llvm::BasicBlock* innermost = nullptr;
  Work noting = work;
  noting.step = [&](const Index& step) {
    work.step(step);
    innermost = loops_.ir().GetInsertBlock();
  };
  EmitLoop(noting, sums, 0, Index(block_.sizes.size()), 0);
  if (innermost != nullptr) MarkAsHot(*innermost);  // Or else every window is padding.
}

void DepthWalk::EmitLoop(const Work& work, Values& sums, size_t level, Index step,
                         const IndexExpr& outer) const {
  if (level == block_.loops.size()) return work.step(step);
  const Loop& loop = block_.loops[level];
  auto inside = [&](const IndexExpr& i) {
    step[loop.dims[0]] = i;
    EmitLoop(work, sums, level + 1, step, outer * loop.extent + i);
  };
  const IndexExpr begin = level == 0 ? work.overlap : 0;
  const IndexRange all = {0, loop.extent - 1};
  auto walk_stretch = [&](const IndexExpr& number) {
    work.pause(outer * CeilDiv(loop.extent, stretch_) + number);
    const IndexExpr first = number * stretch_;
    if (begin == 0 && loop.extent % stretch_ == 0) {
      if (stretch_ == 1) return inside(first);
      return loops_.For(0, stretch_, {0, stretch_ - 1}, sums,
                        [&](const IndexExpr& i) { inside(first + i); });
    }
    IndexContext& indices = loops_.indices();
    loops_.For(first + indices.Clamp(begin - first, {0, stretch_}),
               indices.Clamp(first + stretch_, {0, loop.extent}), all, sums, inside);
  };
  const bool may_skip = work.is_needed && level + 1 == block_.loops.size();
  loops_.If(may_skip ? work.is_needed(step) : loops_.ir().getTrue(), sums, [&] {
    if (loop.unrolled) {
      for (int64_t i = 0; i < loop.extent; ++i) inside(i);
    } else if (!work.pause || level != paused_) {
      loops_.For(begin, loop.extent, all, sums, inside);
    } else if (const int64_t stretches = CeilDiv(loop.extent, stretch_); stretches > 1) {
      loops_.For(0, stretches, {0, stretches - 1}, sums, walk_stretch);
    } else {
      walk_stretch(0);
    }
  });
}

}  // namespace hlocc
