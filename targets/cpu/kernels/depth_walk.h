// The loops of a product's micro-kernel, over the steps of one block of the depth.
//
// They leave out the steps that an overlapping block has taken and the pixels that are all padding,
// and may pause every few steps for other work. Only the fields of a word are unrolled: LLVM would
// gather the loads of several steps, and spill sums to hold them.
#pragma once

#include <functional>

#include "targets/codegen/elements/loop_builder.h"

namespace hlocc {

class DepthWalk {
 public:
  DepthWalk(LoopBuilder& loops, LoopNest block, int64_t steps_between_pauses);

  int64_t pauses() const { return pauses_; }

  struct Work {
    IndexExpr overlap;  // Where the outermost loop starts.
    // If set, whether to run the innermost loop at a point of the others.
    std::function<llvm::Value*(const Index&)> is_needed;
    std::function<void(const IndexExpr& number)> pause;  // If set.
    std::function<void(const Index&)> step;              // Reads and replaces the sums.
  };
  void Emit(const Work& work, Values& sums) const;

 private:
  // `outer` numbers the iterations of the loops outside `level`.
  void EmitLoop(const Work& work, Values& sums, size_t level, Index step,
                const IndexExpr& outer) const;

  LoopBuilder& loops_;
  LoopNest block_;
  std::optional<size_t> paused_;  // The loop that is cut into stretches. Otherwise all is one.
  int64_t stretch_ = 1;           // In iterations of it.
  int64_t pauses_ = 1;
};

}  // namespace hlocc
