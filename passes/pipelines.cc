#include "passes/pipelines.h"

#include "passes/registry.h"

namespace hlocc {

void AddLoweringPasses(Pipeline& pipeline, const PipelineTraits& traits) {
  pipeline.Add("expand-collectives");  // Leaves the program of one device.
  pipeline.Add("check-runnable");
  pipeline.Add("normalize-layouts");  // Before any rewrite gives a bitcast another operand.
  pipeline.Add("remove-markers");     // Turns asynchronous computations into calls.
  pipeline.Add("inline");
  pipeline.Add("expand-shorthands," + WithF64("expand-gamma", traits.widens_functions));
  pipeline.Add("pad-dynamic");  // The other expansions assume static shapes.
  pipeline.Add("expand-batch-norm,expand-dots,expand-precision,expand-scan,expand-applied");
  pipeline.Add("inline");  // The fusions in which an expansion has just made a loop.
  // Last, since its state is threaded through those loops.
  pipeline.Add(WithF64("expand-rng", traits.widens_functions));
}

absl::StatusOr<bool> Lower(Module& module, const CompileOptions& options) {
  Pipeline pipeline(CommonPasses());
  AddLoweringPasses(pipeline);
  return pipeline.Run(module, options);
}

void AddTargetIndependentPasses(Pipeline& pipeline, const PipelineTraits& traits) {
  AddLoweringPasses(pipeline, traits);
  if (!traits.first_pass.empty()) pipeline.Add(traits.first_pass);
  // Half of what a front end writes is noise, and every later sweep is quicker without it.
  pipeline.Add("tuple-simplifier,dce,algsimp,cse,dce");
  pipeline.AddUntilStable({
      // A loop's bounds and tables are constants only once they are out of its state.
      "simplify-while-loops",
      "while-loop-constant-sinking",
      traits.wants_small_code ? "while-loop-unroller(max-trips=1)" : "while-loop-unroller",
      "while-loop-accumulation",
      "simplify-conditional",
      "tuple-simplifier",
      "constant-folding",
      "range-simplifier",
      "transpose-folding",
      "algsimp",
      "cse",
      "dce",
      // These go by how many uses a value has, and gain from its being in its final form.
      "update-chain-merging",
      "transpose-cancelling",
      "concatenate-vectorizer",
      "while-loop-invariant-code-motion",
  });
  if (!traits.wants_small_code) pipeline.Add("while-loop-versioning");
  pipeline.Add("tuple-simplifier,dce");
  pipeline.Add("unused-vectors");  // After cse has merged eigvalsh with an eigh of the same matrix.
}

}  // namespace hlocc
