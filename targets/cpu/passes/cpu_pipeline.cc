#include "targets/cpu/passes/cpu_pipeline.h"

#include "passes/kernels/decompose_ffts.h"
#include "passes/kernels/kernel_passes.h"
#include "passes/lower/lowering.h"
#include "passes/pipelines.h"
#include "passes/simplify/while_loop_constant_sinking.h"
#include "targets/cpu/passes/convolution_passes.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/planning/fft_plan.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

PipelineTraits TraitsOf(const CpuFeatures& features) {
  return {.widens_functions = features.widens_functions,
          .wants_small_code = features.wants_small_code,
          .first_pass = features.has_vectors ? "channels-last" : ""};
}

}  // namespace

PassRegistry CpuPasses(FindCpuFeatures find_features) {
  auto with_features = [find_features](auto pass) {
    return [=](Module& module, const CompileOptions& options) -> absl::StatusOr<bool> {
      HLOCC_ASSIGN_OR_RETURN(const CpuFeatures features, find_features(options));
      return pass(module, features);
    };
  };
  return WithKernelPasses({
      {"decompose-ffts", "Expresses every FFT in those that the library routines take",
       with_features([](Module& module, const CpuFeatures& features) {
         return DecomposeFfts(module,
                              {features.has_little_memory ? MaxLittleFftPoints : MaxCpuFftPoints,
                               MinCpuFftColumns, features.widens_functions});
       }),
       kRequired},
      {"channels-last", "Runs convolutions, and what lies between them, with the channels last",
       PutChannelsLast},
      {"fold-normalization", "Makes one multiply-add of what scales and shifts a convolution",
       FoldNormalization},
      {"winograd",
       "Runs convolutions with windows of 3 by Winograd's method, under --fp=fast",
       [find_features](Module& module, const PassContext& context) -> absl::StatusOr<bool> {
         HLOCC_ASSIGN_OR_RETURN(const CpuFeatures features, find_features(context.options));
         return UseWinograd(module, context.options, features, context.Get("tile"));
       },
       kOptional,
       {{"tile", 0, "The side of every tile, rounded to 2 or 4; with 0, cost decides"}}},
      {"pack-convolutions", "Lays a convolution's constant kernel out in panels",
       with_features(PackConvolutions)},
      {"arrange-operands", "Transposes the operands that would leave an op no vectors",
       ArrangeOperands},
      {"scale-sums", "Multiplies dequantized operands as integers, and scales the sums",
       [=](Module& module, const CompileOptions& options) -> absl::StatusOr<bool> {
         HLOCC_ASSIGN_OR_RETURN(const CpuFeatures features, find_features(options));
         return ScaleSums(module, features, options.fp);
       }},
      {"narrow-products", "Gives integer operands the types that a multiply instruction takes",
       with_features(NarrowProducts)},
      {"sink-weights", "Moves large constants from loop state to the products that read them",
       SinkLoopWeights},
      {"pack-weights",
       "Lays constant or loop-invariant weights out in strips, as narrow as they are",
       with_features(PackWeights)},
      {"split-groups", "Cuts the depth of a product of few rows at the groups of quantized weights",
       SplitGroups},
      {"attention-fusion",
       "Makes attention, and its gradient, kernels that never store the scores",
       [=](Module& module, const PassContext& context) -> absl::StatusOr<bool> {
         HLOCC_ASSIGN_OR_RETURN(const CpuFeatures features, find_features(context.options));
         return FuseCpuAttention(module, features, context.options.fp, context.Get("always") != 0);
       },
       kOptional,
       {{"always", 0, "Whether to do so also where it would be slower"}}},
      {"pack-attention", "Lays out the matrices that every tile of other attention reads",
       with_features(PackAttention)},
      {"interleave-weights", "Puts the steps that one instruction multiplies side by side",
       with_features(InterleaveWeights)},
      {"pad-convolutions", "Gives convolutions an input that is already padded", PadConvolutions},
      {"integer-extrema", "Finds the maximum or minimum of 16-bit floats among integers",
       UseIntegerExtrema},
      {"split-reductions", "Cuts a large reduction into parts that run in parallel",
       SplitReductions},
      {"split-scatters", "Gives each part of a histogram a copy of its own", SplitScatters},
      {"tile-fusion", "Runs chains of kernels a tile at a time, in the cache",
       with_features(FuseCpuTiles)},
      {"parallel-task-assigner",
       "Gives each kernel the number of tasks that its cost pays for",
       [](Module& module, const PassContext& context) {
         return AssignTasks(module, context.Get("max-parallelism"), context.Get("task-cycles"));
       },
       kOptional,
       {{"max-parallelism", cpu_tuning::kMostTasks, "The most tasks that a kernel may have"},
        {"task-cycles", cpu_tuning::kTaskCycles, "The least work that is worth a task"}}},
      {"plan-kernels", "Chooses or checks each kernel's loops, lanes, tiles and packing",
       [=](Module& module, const CompileOptions& options) -> absl::StatusOr<bool> {
         HLOCC_ASSIGN_OR_RETURN(const CpuFeatures features, find_features(options));
         return PlanCpuKernels(module, features, options.fp);
       },
       kRequired},
  });
}

void AddCpuOptimizationPasses(Pipeline& pipeline, const CompileOptions& options,
                              const CpuFeatures& features) {
  pipeline.Add("defuse");
  AddTargetIndependentPasses(pipeline, TraitsOf(features));
  pipeline.Add("decompose-ffts,widen-factorizations,split-complex-products,split-dilations");
  pipeline.Add("widen-narrow-folds," + WithF64("widen-long-folds", features.has_f64));
  // After the simplifier, which would fold these back.
  if (features.has_vectors) pipeline.Add("channels-last");
  pipeline.Add("scale-sums");
  if (options.fp == FpMode::kFast) pipeline.Add("fold-normalization,winograd");
  pipeline.AddUntilStable({"sink-weights", "tuple-simplifier"});
  pipeline.Add("narrow-products,arrange-operands,cse,constant-folding");
  pipeline.Add("pack-convolutions");
  pipeline.Add("pack-weights,interleave-weights,while-loop-invariant-code-motion,constant-folding");
  // After the last cse, which would merge what jax.checkpoint computes twice.
  pipeline.Add("barrier-removal,tuple-simplifier");
  pipeline.Add("split-groups,dce");
  // Before fusion, so that every copy of a sum rounds in the same way.
  if (features.has_fma && options.fp != FpMode::kStrict)
    pipeline.Add(WithF64("fma-contraction", features.has_f64) + ",dce");
  pipeline.Add("attention-fusion");  // While its reductions are as they were written.
  pipeline.Add("narrow-positions,integer-extrema,pack-attention,pad-convolutions");
  if (features.has_threads) pipeline.Add("split-reductions,split-scatters");
  pipeline.Add("tuple-simplifier,dce");
  pipeline.Add("fusion(streams-weights=1)");
  // Tiles join kernels that follow each other in the schedule.
  pipeline.Add("schedule,tile-fusion");
  // Last, when the costs are final.
  if (features.has_threads) pipeline.Add("parallel-task-assigner");
}

void AddCpuBackendPasses(Pipeline& pipeline, const CompileOptions&, const CpuFeatures& features) {
  AddLoweringPasses(pipeline, TraitsOf(features));
  pipeline.Add("widen-narrow-folds," + WithF64("widen-long-folds", features.has_f64));
  pipeline.Add("legalize-fusions,decompose-ffts,widen-factorizations");
  pipeline.Add("plan-kernels");
}

}  // namespace hlocc
