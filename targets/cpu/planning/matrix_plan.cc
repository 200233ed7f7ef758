#include "targets/cpu/planning/matrix_plan.h"

#include "lib/ir/lapack_workspace.h"
#include "targets/cpu/planning/small_matrix_plan.h"

namespace hlocc {
namespace {

std::string RoutineName(ElementType type, std::string_view name) {
  const bool single = ComponentType(type) == ElementType::kF32;
  return Format("{}{}", IsComplex(type) ? (single ? 'c' : 'z') : (single ? 's' : 'd'), name);
}

// A row-major array is its transpose by columns, so these are LAPACK's problems with the triangles
// and the sides exchanged.
MatrixPlan PlanOp(const Instruction& inst) {
  MatrixPlan plan;
  routines::MatrixProblem& problem = plan.problem;
  plan.routine = RoutineName(inst.type(), inst.Is(Opcode::kCholesky) ? "cholesky" : "trsm");
  plan.problems = Product(std::span(inst.dims()).first(inst.rank() - 2));
  problem.m = inst.dims()[inst.rank() - 1];
  problem.n = inst.dims()[inst.rank() - 2];
  problem.uplo = inst.Get(attr::kLower) ? 'U' : 'L';
  problem.side = inst.Get(attr::kLeftSide) ? 'R' : 'L';
  problem.diag = inst.Get(attr::kUnitDiagonal) ? 'U' : 'N';
  const Transposition op = inst.Get(attr::kTransposeA);
  problem.trans = op == Transposition::kAdjoint ? 'C' : op == Transposition::kTranspose ? 'T' : 'N';
  return plan;
}

void ReserveWorkspaces(const LapackCall& call, MatrixPlan& plan) {
  const LapackWorkspace needed(call);
  const int64_t bytes = ByteWidth(call.type);
  const int64_t matrices = call.routine != LapackRoutine::kGeev ? 0 : IsComplex(call.type) ? 1 : 3;
  routines::MatrixProblem& problem = plan.problem;
  problem.work_size = std::min<int64_t>(needed.work + needed.blocking, INT32_MAX);
  problem.real_work_size = needed.real_work;
  problem.integer_work_size = needed.integer_work;
  plan.Reserve(problem.work_size * bytes);
  problem.real_work_offset = plan.Reserve(needed.real_work * bytes / 2);
  problem.integer_work_offset = plan.Reserve(needed.integer_work * 4);
  problem.matrices_offset = plan.Reserve(matrices * call.n * call.n * bytes);
}

MatrixPlan PlanLapackCall(const Instruction& inst) {
  constexpr std::string_view kNames[] = {"potrf", "getrf",  "trsm",  "gtsv",  "geqrf", "orgqr",
                                         "ormqr", "pivots", "syevd", "gesdd", "gesvd", "geev",
                                         "gees",  "gehrd",  "geqp3", "sytrd"};
  static_assert(std::size(kNames) == static_cast<size_t>(LapackRoutine::kSytrd) + 1);
  const absl::StatusOr<LapackCall> call = ParseLapackCall(inst);
  HLOCC_CHECK(call.ok() && call->is_transposed);
  MatrixPlan plan;
  plan.routine = RoutineName(call->type, kNames[static_cast<int>(call->routine)]);
  plan.problems = call->batch;
  plan.problem = {.m = call->m,
                  .n = call->n,
                  .uplo = call->uplo,
                  .side = call->side,
                  .trans = call->trans,
                  .diag = call->diag,
                  .mode = call->mode,
                  .compute_left = call->compute_left,
                  .compute_right = call->compute_right,
                  .low = call->low,
                  .high = call->high};
  if (call->routine == LapackRoutine::kPivotsToPermutation) {
    plan.routine = "pivots_to_permutation";
    plan.problem.n = inst.operand(0)->dims().back();
  }
  if (call->routine == LapackRoutine::kOrgqr || call->routine == LapackRoutine::kOrmqr) {
    plan.problem.reflectors = inst.operand(1)->dims().back();
  }
  plan.clears_results = !call->is_built_in();
  if (!call->is_built_in()) ReserveWorkspaces(*call, plan);
  return plan;
}

}  // namespace

MatrixPlan PlanMatrix(const Instruction& inst) {
  MatrixPlan plan = inst.Is(Opcode::kCustomCall) ? PlanLapackCall(inst) : PlanOp(inst);
  const routines::MatrixProblem& p = plan.problem;
  const auto order = static_cast<double>(plan.routine.ends_with("gtsv") ? 0
                                         : p.side == 'R'                ? p.n
                                                                        : p.m);
  plan.cycles = static_cast<double>(plan.problems * p.m * p.n) * (10 + order / 8) *
                (plan.clears_results ? 20 : 1);
  return plan;
}

LibraryPlan PlanMatrixCall(const Instruction& inst) {
  if (const auto small = SmallMatrices::Match(inst)) return PlanSmallMatrices(*small, PlanOf(inst));
  return PlanMatrix(inst);
}

}  // namespace hlocc
