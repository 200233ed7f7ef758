// The pipelines that every target's own start with.
#pragma once

#include "lib/compiler/pipeline.h"

namespace hlocc {

// Appends the passes of lower/lowering.h, in the order that they need.
void AddLoweringPasses(Pipeline& pipeline);
// Runs them as one pass.
absl::StatusOr<bool> Lower(Module& module, const CompileOptions& options);

// Lowers to the core ops and then optimizes. The registry must have the common passes.
void AddTargetIndependentPasses(Pipeline& pipeline);

}  // namespace hlocc
