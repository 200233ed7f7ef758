#include "targets/cpu/planning/matrix_plan.h"

#include "lib/analysis/matrix_flops.h"
#include "lib/ir/lapack_workspace.h"
#include "targets/cpu/planning/small_matrix_plan.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

void ReserveWorkspaces(const Instruction& inst, const LapackCall& call, MatrixPlan& plan) {
  const LapackWorkspace needed(call);
  const int64_t bytes = ByteWidth(call.type);
  routines::MatrixProblem& problem = plan.problem;
  problem.work_size = needed.work + needed.blocking;
  problem.real_work_size = needed.real_work;
  problem.integer_work_size = needed.integer_work;
  plan.Reserve(problem.work_size * bytes);
  problem.real_work_offset = plan.Reserve(needed.real_work * bytes / 2);
  problem.integer_work_offset = plan.Reserve(needed.integer_work * 4);
  if (call.routine == LapackRoutine::kGeev) {
    const int64_t vectors = (call.compute_left == 'V') + (call.compute_right == 'V');
    const int64_t matrices = 1 + (IsComplex(call.type) ? 0 : vectors);
    problem.matrices_offset = plan.Reserve(matrices * call.n * call.n * bytes);
  }
  for (const Shape& result : inst.shape().Leaves()) {
    const bool is_safe =
        !needed.overruns_matrices && call.result_is_matrix[plan.staged_results.size()];
    plan.staged_results.push_back(
        is_safe
            ? std::nullopt
            : std::optional(plan.Reserve(result.byte_size() / std::max<int64_t>(call.batch, 1))));
  }
  plan.Reserve(needed.overrun * bytes);
}

}  // namespace

MatrixPlan PlanMatrix(const Instruction& inst) {
  constexpr std::string_view kNames[] = {"potrf", "getrf",  "trsm",  "gtsv",  "geqrf", "ormqr",
                                         "ormqr", "pivots", "syevd", "gesdd", "gesvd", "geev",
                                         "gees",  "gehrd",  "geqp3", "sytrd"};
  static_assert(std::size(kNames) == static_cast<size_t>(LapackRoutine::kSytrd) + 1);
  const LapackCall call = AsLapackCall(inst);
  HLOCC_CHECK(call.is_transposed);
  MatrixPlan plan;
  plan.routine = kNames[static_cast<int>(call.routine)];
  plan.problems = plan.batch = call.batch;
  plan.problem = {{.m = call.m,
                   .n = call.n,
                   .reflectors = call.reflectors,
                   .uplo = call.uplo,
                   .side = call.side,
                   .trans = call.trans,
                   .diag = call.diag,
                   .mode = call.mode,
                   .compute_left = call.compute_left,
                   .compute_right = call.compute_right,
                   .low = call.low,
                   .high = call.high}};
  plan.cycles = static_cast<double>(call.batch * call.m * call.n) * t::kCyclesOfMatrixEntry +
                MatrixFlops(call) * ByteWidth(ComponentType(call.type)) / sizeof(float) /
                    (call.is_built_in() ? t::kFlopsPerCycle : t::kLapackFlopsPerCycle);
  if (call.routine == LapackRoutine::kPivotsToPermutation) {
    plan.routine = "pivots_to_permutation";
    plan.problem.n = inst.operand(0)->dims().back();
    return plan;
  }
  plan.lacks_third_array = inst.Is(Opcode::kCholesky) || call.routine == LapackRoutine::kOrgqr;
  plan.is_blocked = PlanBlocks(call, plan);
  plan.routine.insert(0, 1, LapackPrefix(call.type));
  plan.clears_results = !call.is_built_in();
  if (!call.is_built_in()) ReserveWorkspaces(inst, call, plan);
  return plan;
}

LibraryPlan PlanMatrixCall(const Instruction& inst) {
  if (const auto small = SmallMatrices::Match(inst)) return PlanSmallMatrices(*small, PlanOf(inst));
  return PlanMatrix(inst);
}

absl::Status PlanMatrixKernel(const CpuRequest& request, KernelPlan& plan) {
  const Instruction& inst = request.kernel.instruction();
  if (const auto small = SmallMatrices::Match(inst))
    return PlanSmallMatrixKernel(request, *small, plan);
  plan.scratch_bytes = PlanMatrix(inst).scratch_bytes;
  return absl::OkStatus();
}

}  // namespace hlocc
