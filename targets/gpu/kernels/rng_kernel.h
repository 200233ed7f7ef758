// The kernel that tells a run which stream `rng` draws from (targets/runtime/rng_stream.h).
//
// hlocc's executor passes the stream in. But a graph that the caller has captured repeats its
// parameters, and so does a launcher that only follows the plan. For those the kernel can add a
// count of its own runs, and the device's clock, which tells processes and devices apart.
#pragma once

#include "targets/gpu/kernels/gpu_kernel_table.h"

namespace hlocc {

// The kernel's scalars are the low and the high half of a stream, and a sum of these.
inline constexpr int32_t kCountRuns = 1;
inline constexpr int32_t kAddClock = 2;

// The launch that writes the stream to its one array, with both additions.
Launch EmitRngKernel(llvm::Module& module);

}  // namespace hlocc
