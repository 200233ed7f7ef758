// The emitters of each kind of kernel (kernel_kind.h). Each appends launches to the job's code.
#pragma once

#include "targets/gpu/kernels/gpu_function.h"

namespace hlocc {

void EmitLoopKernel(GpuJob& job);
// Returns false, and emits nothing, unless the loop kernel gains from a tile in shared memory.
bool EmitTransposeKernel(GpuJob& job);
void EmitProductKernel(GpuJob& job);
void EmitUpdateKernel(GpuJob& job);
void EmitScatterKernel(GpuJob& job);
void EmitSelectAndScatterKernel(GpuJob& job);
void EmitCumulativeKernel(GpuJob& job);
void EmitLibraryKernel(GpuJob& job);
void EmitTileKernel(GpuJob& job);

}  // namespace hlocc
