// Emits a matrix product or convolution as group_plan.h describes it.
#pragma once

#include "targets/gpu/kernels/gpu_function.h"

namespace hlocc {

void EmitGroupProduct(GpuJob& job);

}  // namespace hlocc
