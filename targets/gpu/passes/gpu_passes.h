// The GPU's own passes. Each file says how its pass works.
#pragma once

#include "lib/ir/module.h"
#include "targets/gpu/planning/gpu_device.h"

namespace hlocc {

absl::StatusOr<bool> ExpandFactorizations(Module& module);
absl::StatusOr<bool> BuildReductionTrees(Module& module);
absl::StatusOr<bool> FuseBlocks(Module& module, const GpuDevice& device);
absl::StatusOr<bool> MarkResidentKernels(Module& module);
absl::StatusOr<bool> LegalizeBlocks(Module& module, const GpuDevice& device);

}  // namespace hlocc
