#include "passes/registry.h"

#include "passes/lower/collectives.h"
#include "passes/lower/lowering.h"
#include "passes/pipelines.h"
#include "passes/simplify/optimization.h"
#include "passes/simplify/while_loop_accumulation.h"

namespace hlocc {

const PassRegistry& CommonPasses() {
  static const auto* const passes = new PassRegistry{
      // Lowering.
      {"lower", "Runs all the passes that reduce a module to the core ops", Lower, kRequired},
      {"expand-collectives", "Turns collectives among several devices into calls of the runtime",
       ExpandCollectives, kRequired},
      {"check-runnable", "Refuses what cannot run on one device", CheckModuleRuns, kRequired},
      {"normalize-layouts", "Makes every array row-major, and turns bitcasts into transposes",
       NormalizeLayouts, kRequired},
      {"remove-markers",
       "Removes async pairs, dependencies, annotations and one-device collectives", RemoveMarkers,
       kRequired},
      {"inline", "Replaces each call with the body it calls", InlineCalls, kRequired},
      {"pad-dynamic", "Pads dynamic arrays to their bounds", PadDynamicShapes, kRequired},
      {"expand-shorthands", "Spells out the short and rare forms of core ops", ExpandShorthands,
       kRequired},
      {"expand-gamma",
       "Turns JAX's calls for lgamma and digamma into formulas",
       [](Module& module, const PassContext& context) {
         return ExpandGamma(module, context.Get("f64") != 0);
       },
       kRequired,
       {{"f64", 1, "Whether narrower types are computed in f64"}}},
      {"expand-batch-norm", "Turns batch normalization into reductions and elementwise ops",
       ExpandBatchNorm, kRequired},
      {"expand-dots", "Turns ragged and scaled dots into plain ones", ExpandDots, kRequired},
      {"expand-precision", "Turns dot algorithms and result accuracies into conversions",
       ExpandPrecision, kRequired},
      {"expand-scan", "Turns scans into loops", ExpandScan, kRequired},
      {"expand-applied", "Expands maps, and ops whose computation is not elementwise on scalars",
       ExpandApplied, kRequired},
      {"expand-rng",
       "Turns the random-number ops into integer arithmetic",
       [](Module& module, const PassContext& context) {
         return ExpandRng(module, context.Get("f64") != 0);
       },
       kRequired,
       {{"f64", 1, "Whether narrower types are drawn in f64"}}},

      // Optimization.
      {"dce", "Removes the instructions and computations that nothing needs", Dce},
      {"cse", "Merges equal instructions, and equal computations", Cse},
      {"constant-folding",
       "Evaluates instructions whose operands are constants",
       [](Module& module, const PassContext& context) {
         return FoldConstants(module, {context.Get("max-elements"), context.Get("max-work"),
                                       context.Get("max-total-work")});
       },
       kOptional,
       {{"max-elements", FoldingBudget().max_elements,
         "The largest array to make from smaller ones"},
        {"max-work", FoldingBudget().max_work, "The most operations for one instruction"},
        {"max-total-work", FoldingBudget().max_total_work, "The most operations for one run"}}},
      {"algsimp", "Applies algebraic identities and shortens data movement", SimplifyAlgebra},
      {"range-simplifier", "Removes integer ops that known bounds decide", SimplifyByRanges},
      {"transpose-folding", "Folds transposes into dots, convolutions and solves", FoldTransposes},
      {"transpose-cancelling",
       "Runs ops in the order of dimensions that needs the fewest transposes", CancelTransposes},
      {"update-chain-merging", "Makes one op of a chain of updates at constant indices",
       MergeUpdateChains},
      {"concatenate-vectorizer", "Computes like pieces of a concatenate as one vector",
       VectorizeConcatenates},
      {"tuple-simplifier", "Cancels tuple against get-tuple-element", SimplifyTuples},
      {"simplify-conditional", "Resolves constant and trivial conditionals, and trims others",
       SimplifyConditionals},
      {"simplify-while-loops", "Flattens loop state, and drops dead and repeated elements",
       SimplifyWhileLoops},
      {"while-loop-constant-sinking",
       "Moves constants and broadcasts from loop state into the loop", SinkLoopConstants},
      {"while-loop-accumulation", "Adds to a running sum only where the term is not zero",
       NarrowLoopAccumulation},
      {"while-loop-versioning",
       "Does the same in a second loop, once the sum is found to hold no -0",
       VersionLoopAccumulation},
      {"while-loop-invariant-code-motion", "Moves invariant work out of loops",
       HoistLoopInvariants},
      {"while-loop-unroller",
       "Unrolls tiny loops and short elementwise ones",
       [](Module& module, const PassContext& context) {
         return UnrollLoops(module, {context.Get("max-trips"), context.Get("max-tiny-size"),
                                     context.Get("max-elementwise-size")});
       },
       kOptional,
       {{"max-trips", UnrollLimits().max_trips, "The most iterations"},
        {"max-tiny-size", UnrollLimits().max_tiny_size, "The most ops, where all arrays are small"},
        {"max-elementwise-size", UnrollLimits().max_elementwise_size,
         "The most ops, where all are elementwise"}}},
      {"unused-vectors", "Keeps eigh and svd from finding vectors that nothing reads",
       DropUnusedVectors},
      {"barrier-removal", "Removes opt-barrier", RemoveBarriers},
      {"fma-contraction",
       "Fuses a product that has one use into its addition",
       [](Module& module, const PassContext& context) {
         return ContractMultiplyAdds(module, context.options, context.Get("f64") != 0);
       },
       kOptional,
       {{"f64", 1, "Whether products in f64 fuse too"}}},
  };
  return *passes;
}

PassRegistry CommonPassesAnd(const PassRegistry& target_passes) {
  PassRegistry passes = CommonPasses();
  passes.insert(passes.end(), target_passes.begin(), target_passes.end());
  return passes;
}

}  // namespace hlocc
