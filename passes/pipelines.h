// The pipelines that every target's own start with.
#pragma once

#include "lib/compiler/pipeline.h"

namespace hlocc {

// What the common passes need to know of a target.
struct PipelineTraits {
  bool widens_functions = true;  // Whether formulas for narrower types are computed in f64.
  bool wants_small_code = false;
  std::string first_pass;  // Its own, if any, that must see transposes before they are folded.
};

// The text for a pass that has the option `f64`.
inline std::string WithF64(const std::string& pass, bool f64) {
  return f64 ? pass : pass + "(f64=0)";
}

// Appends the passes of lower/lowering.h, in the order that they need.
void AddLoweringPasses(Pipeline& pipeline, const PipelineTraits& traits = {});
// Runs them as one pass.
absl::StatusOr<bool> Lower(Module& module, const CompileOptions& options);

// Lowers to the core ops and then optimizes. The registry must have the common passes.
void AddTargetIndependentPasses(Pipeline& pipeline, const PipelineTraits& traits = {});

}  // namespace hlocc
