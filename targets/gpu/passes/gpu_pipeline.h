// The GPU's passes, and their order.
#pragma once

#include "lib/compiler/pipeline.h"

namespace hlocc {

// Those besides the target-independent ones.
PassRegistry GpuPasses();

void AddGpuOptimizationPasses(Pipeline& pipeline, const CompileOptions& options);
void AddGpuBackendPasses(Pipeline& pipeline, const CompileOptions& options);

}  // namespace hlocc
