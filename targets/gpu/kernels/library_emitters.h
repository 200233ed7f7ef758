// The parts of EmitLibraryKernel.
#pragma once

#include "lib/ir/lapack_call.h"
#include "targets/gpu/kernels/gpu_function.h"

namespace hlocc {

void EmitSortKernel(GpuJob& job);  // Also for a topk.
void EmitFftKernel(GpuJob& job);

// What the pass expand-factorizations leaves of linear algebra.
void EmitTriangularSolveKernel(GpuJob& job);
void EmitCholeskyKernel(GpuJob& job, const LapackCall& call);
void EmitLuKernel(GpuJob& job, const LapackCall& call);
void EmitQrKernel(GpuJob& job, const LapackCall& call);
void EmitPermutationKernel(GpuJob& job, const LapackCall& call);

}  // namespace hlocc
