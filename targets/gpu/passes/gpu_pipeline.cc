#include "targets/gpu/passes/gpu_pipeline.h"

#include "passes/lowering.h"
#include "passes/pipelines.h"
#include "targets/codegen/passes/kernel_passes.h"
#include "targets/gpu/passes/gpu_passes.h"

namespace hlocc {

PassRegistry GpuPasses() {
  auto with_device = [](auto pass) {
    return [=](Module& module, const CompileOptions& options) -> absl::StatusOr<bool> {
      HLOCC_ASSIGN_OR_RETURN(const GpuDevice device, FindGpuDevice(options.machine));
      return pass(module, device);
    };
  };
  return WithKernelPasses({
      {"block-fusion", "Runs chains of kernels a tile at a time, each tile in one thread block",
       with_device(FuseBlocks)},
      {"legalize-blocks", "Takes apart the tile fusions that do not fit a thread block",
       with_device(LegalizeBlocks), kRequired},
  });
}

void AddGpuOptimizationPasses(Pipeline& pipeline, const CompileOptions& options) {
  pipeline.Add("defuse");
  AddTargetIndependentPasses(pipeline);
  pipeline.Add("widen-factorizations,split-dilations,narrow-positions,tuple-simplifier,dce");
  // Before fusion, so that every copy of a sum rounds in the same way.
  if (options.fp != FpMode::kStrict) pipeline.Add("fma-contraction,dce");
  // Blocks join kernels that follow each other in the schedule.
  pipeline.Add("fusion,schedule,block-fusion");
}

void AddGpuBackendPasses(Pipeline& pipeline, const CompileOptions&) {
  AddLoweringPasses(pipeline);
  pipeline.Add("legalize-fusions,legalize-blocks,widen-factorizations");
}

bool RunsOnHost(const Instruction& inst) {
  return inst.Is(Opcode::kCustomCall) || inst.Is(Opcode::kInfeed) || inst.Is(Opcode::kOutfeed);
}

}  // namespace hlocc
