// The computations that hold kernels: the entry, and those that control flow reaches from it.
#pragma once

#include "lib/ir/rewrite.h"

namespace hlocc {

std::vector<Computation*> SequentialComputations(const Module& module);

// Rewrite (rewrite.h), on each of them.
absl::StatusOr<bool> RewriteSequential(Module& module, Rewriter rewriter);

}  // namespace hlocc
