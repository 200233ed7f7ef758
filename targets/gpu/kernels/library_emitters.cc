#include "targets/gpu/kernels/library_emitters.h"

#include "targets/gpu/kernels/emitters.h"

namespace hlocc {

void EmitLibraryKernel(GpuJob& job) {
  const Instruction& inst = job.kernel.instruction();
  if (inst.Is(Opcode::kSort) || inst.Is(Opcode::kTopk)) return EmitSortKernel(job);
  if (inst.Is(Opcode::kFft)) return EmitFftKernel(job);
  if (inst.Is(Opcode::kTriangularSolve)) return EmitTriangularSolveKernel(job);
  const absl::StatusOr<LapackCall> call = ParseLapackCall(inst);
  HLOCC_CHECK(call.ok() && call->is_transposed);
  switch (call->routine) {
    case LapackRoutine::kPotrf:
      return EmitCholeskyKernel(job, *call);
    case LapackRoutine::kGetrf:
      return EmitLuKernel(job, *call);
    case LapackRoutine::kGeqrf:
      return EmitQrKernel(job, *call);
    case LapackRoutine::kPivotsToPermutation:
      return EmitPermutationKernel(job, *call);
    default:
      HLOCC_FAIL("{} has no GPU emitter", inst.Get(attr::kCustomCallTarget));
  }
}

}  // namespace hlocc
