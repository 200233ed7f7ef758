// The emitters of each kind of kernel. Each obeys its plan, and appends launches to the job's.
#pragma once

#include "targets/gpu/kernels/gpu_function.h"

namespace hlocc {

#define HLOCC_KERNEL(Name, spelling) void Emit##Name##Kernel(GpuJob& job);
#include "lib/ir/kernel_kinds.def"

}  // namespace hlocc
