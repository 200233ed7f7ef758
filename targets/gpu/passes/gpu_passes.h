// The GPU's own passes. Each file says how its pass works.
#pragma once

#include "lib/ir/module.h"
#include "targets/gpu/planning/gpu_device.h"

namespace hlocc {

absl::StatusOr<bool> ExpandFactorizations(Module& module, int64_t staged_order);
absl::StatusOr<bool> ArrangeOperands(Module& module, const GpuDevice& device, FpMode fp,
                                     int64_t min_reuse, int64_t min_work);
absl::StatusOr<bool> BuildReductionTrees(Module& module);
absl::StatusOr<bool> FuseGpuAttention(Module& module, const GpuDevice& device, FpMode fp,
                                      bool always);
absl::StatusOr<bool> LegalizeGpuAttention(Module& module, const GpuDevice& device, FpMode fp);
absl::StatusOr<bool> MergeReductions(Module& module);
absl::StatusOr<bool> FuseBlocks(Module& module, const GpuDevice& device);
absl::StatusOr<bool> MarkResidentKernels(Module& module);
absl::StatusOr<bool> LegalizeBlocks(Module& module, const GpuDevice& device);
absl::StatusOr<bool> PlanGpuKernels(Module& module, const GpuDevice& device, FpMode fp);

// A LAPACK call runs on the host, on copies of its arrays, unless it is one of Cholesky, LU, QR and
// the triangular solves. Any other kernel runs on the device.
bool IsDeviceKernel(const Instruction& inst);

}  // namespace hlocc
