#include "targets/gpu/planning/matrix_plan.h"

#include "lib/ir/lapack_call.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = gpu_tuning;

constexpr int64_t kSharedBytesOfReductions = 1 << 10;

}  // namespace

int64_t SidesOfSolve(const Instruction& solve) {
  return solve.dims()[solve.rank() - (solve.Get(attr::kLeftSide) ? 1 : 2)];
}

TeamLayout::TeamLayout(const Instruction& inst, const GpuDevice& device) {
  if (inst.Is(Opcode::kTriangularSolve)) {
    const int64_t n = inst.operand(0)->dims().back();
    const int64_t sides = SidesOfSolve(inst);
    matrices = {{std::min(sides, kWarpSize), n}, {n, n}};
    problems = inst.shape().element_count() / (n * sides) * CeilDiv(sides, matrices[0].rows);
  } else {
    const LapackCall call = ParseLapackCall(inst).value();
    matrices = {{call.routine == LapackRoutine::kPotrf ? call.n : call.m, call.n}};
    problems = call.batch;
  }
  const ElementType type = inst.operand(0)->type();
  const int64_t rows = PowerOfTwoAbove(matrices[0].rows);
  height = std::clamp(rows / t::kRowsPerThread, std::min(rows, kWarpSize), t::kMaxTeamSize);
  width = std::clamp<int64_t>(PowerOfTwoAbove(matrices[0].columns) / t::kColumnsPerThread, 1,
                              t::kMaxTeamSize / height);
  for (const MatrixSize& size : matrices) elements += size.pitch() * size.columns;
  elements |= 1;  // As between columns.
  const int64_t fitting = t::kSharedBytesOfSmallTeams / (elements * ByteWidth(type));
  teams = std::min({problems, fitting, t::kMinTeamBlockThreads / members()});
  teams = RoundUp(std::max<int64_t>(teams, 1), CeilDiv(kWarpSize, members()));
  if (teams * elements * ByteWidth(type) + kSharedBytesOfReductions > device.shared_bytes)
    workspace = {Shape(type, {blocks(), teams * elements})};
}

absl::Status PlanMatrixKernel(const GpuRequest& request, KernelPlan& plan) {
  const Instruction& inst = request.kernel.instruction();
  if (inst.Is(Opcode::kCustomCall) &&
      ParseLapackCall(inst)->routine == LapackRoutine::kPivotsToPermutation) {
    return absl::OkStatus();  // It has a thread for each row, and no teams.
  }
  if (const TeamLayout layout(inst, request.device); layout.workspace)
    plan.scratch_bytes = layout.workspace->shape.byte_size();
  return absl::OkStatus();
}

}  // namespace hlocc
