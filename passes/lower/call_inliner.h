// Inlining, for the passes that need some of it. The `inline` pass is declared in lowering.h.
#pragma once

#include "passes/common/expansion.h"

namespace hlocc {

// Inlines the calls and fusions that match, at any depth. Refuses if that would make the module
// explode, as a chain of computations that each call the next twice does.
absl::StatusOr<bool> InlineIf(Module& module, InstructionTest matches);

// Builder::Inline, except that each fusion gets a computation of its own.
Instruction* InlineBody(Builder& b, const Computation& callee, const Exprs& arguments);

}  // namespace hlocc
