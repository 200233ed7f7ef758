#include "targets/gpu/passes/gpu_pipeline.h"

#include "passes/kernels/decompose_ffts.h"
#include "passes/kernels/kernel_passes.h"
#include "passes/lower/lowering.h"
#include "passes/pipelines.h"
#include "targets/gpu/passes/gpu_passes.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

// Two copies of a line fit in the 64 KiB of shared memory that every device has.
int64_t MaxGpuFftPoints(int64_t, ElementType component) {
  return (16 << 10) / ByteWidth(component);
}

}  // namespace

PassRegistry GpuPasses() {
  auto with_device = [](auto pass) {
    return [=](Module& module, const CompileOptions& options) -> absl::StatusOr<bool> {
      HLOCC_ASSIGN_OR_RETURN(const GpuDevice device, FindGpuDevice(options.machine));
      return pass(module, device);
    };
  };
  return WithKernelPasses({
      {"decompose-ffts", "Expresses every FFT in those that the library routines take",
       [](Module& module) { return DecomposeFfts(module, {MaxGpuFftPoints}); }, kRequired},
      {"expand-factorizations",
       "Expresses linear algebra in products and block-sized factorizations",
       [](Module& module, const PassContext& context) {
         return ExpandFactorizations(module, context.Get("staged-order"));
       },
       kRequired,
       {{"staged-order", gpu_tuning::kStagedOrder,
         "The order above which a factorization takes several loops"}}},
      {"arrange-operands",
       "Copies the operands of large products into the form that tensor cores take",
       [](Module& module, const PassContext& context) -> absl::StatusOr<bool> {
         const CompileOptions& options = context.options;
         HLOCC_ASSIGN_OR_RETURN(const GpuDevice device, FindGpuDevice(options.machine));
         return ArrangeOperands(module, device, options.fp, context.Get("min-reuse"),
                                context.Get("min-work"));
       },
       kOptional,
       {{"min-reuse", gpu_tuning::kMinReuseToArrange, "The uses of each element that repay a copy"},
        {"min-work", gpu_tuning::kMinWorkToArrange, "The multiply-adds that repay its launch"}}},
      {"reduction-trees", "Rewrites long folds that keep their order as trees of elementwise ops",
       BuildReductionTrees},
      {"attention-fusion",
       "Makes attention, and its gradient, kernels that never store the scores",
       [](Module& module, const PassContext& context) -> absl::StatusOr<bool> {
         HLOCC_ASSIGN_OR_RETURN(const GpuDevice device, FindGpuDevice(context.options.machine));
         return FuseGpuAttention(module, device, context.options.fp, context.Get("always") != 0);
       },
       kOptional,
       {{"always", 0, "Whether to do so also where it would be slower"}}},
      {"merge-reductions", "Makes one reduction of several that read the same large array",
       MergeReductions},
      {"block-fusion", "Runs chains of kernels a tile at a time, each tile in one thread block",
       with_device(FuseBlocks)},
      {"resident-kernels", "Marks the kernels that are small enough to share one launch",
       MarkResidentKernels},
      {"legalize-blocks", "Takes apart the tile fusions that do not fit a thread block",
       with_device(LegalizeBlocks), kRequired},
      {"plan-kernels",
       "Chooses or checks each kernel's threads, lanes and tiles",
       [](Module& module, const PassContext& context) -> absl::StatusOr<bool> {
         HLOCC_ASSIGN_OR_RETURN(GpuDevice device, FindGpuDevice(context.options.machine));
         if (const int64_t count = context.Get("multiprocessors"); count > 0)
           device.multiprocessors = std::min(count, gpu_tuning::kMaxMultiprocessors);
         return PlanGpuKernels(module, device, context.options.fp);
       },
       kRequired,
       {{"multiprocessors", 0, "Those of the GPU to plan for, if not the largest of its kind"}}},
  });
}

void AddGpuOptimizationPasses(Pipeline& pipeline, const CompileOptions& options) {
  pipeline.Add("defuse");
  AddTargetIndependentPasses(pipeline);
  pipeline.Add("decompose-ffts,widen-factorizations,expand-factorizations");
  pipeline.Add("cse,while-loop-invariant-code-motion,constant-folding");  // The FFTs' factors.
  // After the last cse, which would merge what jax.checkpoint computes twice.
  pipeline.Add("barrier-removal,tuple-simplifier");
  pipeline.Add("split-complex-products,split-dilations,narrow-positions");
  // A tree has few roundings in a row, so it needs no f64. A conditional would wait for the GPU.
  pipeline.Add("widen-narrow-folds,reduction-trees,widen-long-folds(may-branch=0)");
  pipeline.Add("tuple-simplifier,dce");
  // Before fusion, so that every copy of a sum rounds in the same way.
  if (options.fp != FpMode::kStrict) pipeline.Add("fma-contraction,dce");
  pipeline.Add("attention-fusion");  // Before the scores are copied for their products.
  pipeline.Add("arrange-operands,while-loop-invariant-code-motion,constant-folding");
  pipeline.Add("merge-reductions,tuple-simplifier,dce");
  pipeline.Add(
      Format("fusion(expanded-reuse={},ops-in-load={},repeats={},folds-across=0,shares-rows=1)",
             gpu_tuning::kMaxExpandedReuse, gpu_tuning::kOpsInLoad, gpu_tuning::kMaxRepeats));
  pipeline.Add("schedule,block-fusion");  // Blocks join kernels that follow each other.
  pipeline.Add("resident-kernels");       // Last, when the sizes are final.
}

void AddGpuBackendPasses(Pipeline& pipeline, const CompileOptions&) {
  AddLoweringPasses(pipeline);
  pipeline.Add("widen-narrow-folds,widen-long-folds(may-branch=0)");
  pipeline.Add("legalize-fusions");
  pipeline.Add("decompose-ffts,widen-factorizations,expand-factorizations");
  pipeline.Add("plan-kernels");
}

}  // namespace hlocc
