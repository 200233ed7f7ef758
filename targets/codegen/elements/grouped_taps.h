// An integer convolution that is plain loops, such as a depthwise one, has a different kernel in
// each lane. A multiply instruction (multiply_instructions.h) still takes several of its taps at
// once, if a shuffle puts them side by side:
//
//   sum[c] += x[0][j][c] * w[0][j][c] + x[1][j][c] * w[1][j][c] + x[2][j][c] * w[2][j][c]
//
// The groups run down the window, so that neighbours in a row of results share their shuffles.
// Integer sums are the same in any order, which leaves nothing here for a plan to say.
#pragma once

#include <optional>

#include "targets/codegen/elements/element_emitter.h"
#include "targets/host/multiply_instructions.h"

namespace hlocc {

// Each lane of `sums` plus the products of its groups in `first` and `second`.
llvm::Value* MultiplyGroups(llvm::IRBuilder<>& b, const MultiplyInstruction& instruction,
                            llvm::Value* first, llvm::Value* second, llvm::Value* sums);

// The results of `folds`, which `nest` walks. Nothing unless one instruction takes them all.
std::optional<std::vector<Values>> EmitGroupedTaps(ElementEmitter& emitter,
                                                   std::span<const Element> folds, LoopNest nest);

}  // namespace hlocc
