// The GPU's passes, and their order.
#pragma once

#include "lib/compiler/pipeline.h"

namespace hlocc {

// Those besides the target-independent ones.
PassRegistry GpuPasses();

void AddGpuOptimizationPasses(Pipeline& pipeline, const CompileOptions& options);
void AddGpuBackendPasses(Pipeline& pipeline, const CompileOptions& options);

// Whether an instruction that the back-end passes left runs on the host, on copies of its arrays:
// infeed, outfeed, a user's custom call or a LAPACK call other than those of Cholesky, LU, QR and
// triangular solves. Any other kernel runs on the device.
bool RunsOnHost(const Instruction& inst);

}  // namespace hlocc
