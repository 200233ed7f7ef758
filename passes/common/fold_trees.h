// A fold as elementwise code that combines neighbours, which asks only that the reducer be
// associative. It has few roundings in a row, and much work that is independent:
//
//   reduce(x)  ->  reduce(f(x[0::2], x[1::2])), until few steps are left
//   running total of x  ->  x[i] = f(x[i - d], x[i]), for d = 1, 2, 4 and so on
#pragma once

#include "lib/ir/builder.h"

namespace hlocc {

// Null unless `fold` is a reduce or a running total whose reducer can be applied to arrays. A
// reduce of at most `steps_left` steps remains.
Instruction* FoldByTree(Builder& b, const Instruction& fold, int64_t steps_left);

}  // namespace hlocc
