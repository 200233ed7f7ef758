// The passes that the CPU and the GPU share. Each file says how its pass works.
#pragma once

#include "lib/compiler/pass.h"
#include "passes/planning/sequential.h"

namespace hlocc {

absl::StatusOr<bool> Defuse(Module& module);
absl::StatusOr<bool> WidenNarrowFolds(Module& module);
absl::StatusOr<bool> WidenLongFolds(Module& module, const PassContext& context);
absl::StatusOr<bool> NarrowPositions(Module& module);
absl::StatusOr<bool> SplitComplexProducts(Module& module);
absl::StatusOr<bool> SplitDilations(Module& module);
absl::StatusOr<bool> Fuse(Module& module, const PassContext& context);
absl::StatusOr<bool> Schedule(Module& module);
absl::StatusOr<bool> LegalizeFusions(Module& module);

// Their rows, followed by a target's own.
PassRegistry WithKernelPasses(const PassRegistry& own);

}  // namespace hlocc
