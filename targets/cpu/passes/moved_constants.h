// Weights are past the budget of constant folding, so the passes that lay them out fold for
// themselves.
#pragma once

#include "lib/ir/builder.h"

namespace hlocc {

// `inst`, or its value if it has operands and all are constants.
Instruction* Folded(Builder& b, Instruction* inst);

// `x` in place of the first operand of a series of ops that move data, of which the last comes
// first.
Instruction* Moved(Builder& b, Instruction* x, std::span<const Instruction* const> moves);

}  // namespace hlocc
