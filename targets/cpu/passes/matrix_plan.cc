#include "targets/cpu/passes/matrix_plan.h"

#include <limits>

#include "lib/ir/lapack_call.h"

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
  const std::string& op = inst.Get(attr::kTransposeA);
  problem.trans = op == "ADJOINT" ? 'C' : op == "TRANSPOSE" ? 'T' : 'N';
  return plan;
}

// LAPACK can be asked for sizes only when the program runs. These are its documented minimums, with
// room for its blocked algorithms.
void ReserveWorkspaces(const LapackCall& call, MatrixPlan& plan) {
  constexpr int64_t kBlock = 64;
  const int64_t n = call.n;
  const int64_t k = std::min(call.m, n);
  const int64_t longer = std::max(call.m, n);
  const bool vectors = call.mode != 'N';
  int64_t work = kBlock * (call.m + n + kBlock + 2);
  int64_t real_work = 7 * longer + 1;
  int64_t integer_work = 8 * longer + 3;
  int64_t matrices = 0;
  if (call.routine == LapackRoutine::kSyevd && vectors) {
    work += 2 * n * n;
    real_work += 2 * n * n;
  } else if (call.routine == LapackRoutine::kGesdd && vectors) {
    work += 4 * k * k;
    real_work += std::max(5 * k * k, 2 * k * (longer + k));
  } else if (call.routine == LapackRoutine::kGeev) {
    matrices = IsComplex(call.type) ? 1 : 3;
  }
  auto fitted = [](int64_t size) {
    return std::min<int64_t>(size, std::numeric_limits<int32_t>::max());
  };
  const int64_t bytes = ByteWidth(call.type);
  routines::MatrixProblem& problem = plan.problem;
  problem.work_size = fitted(work);
  problem.real_work_size = fitted(real_work);
  problem.integer_work_size = fitted(integer_work);
  plan.Reserve(work * bytes);
  problem.real_work_offset = plan.Reserve(IsComplex(call.type) ? real_work * bytes / 2 : 0);
  problem.integer_work_offset = plan.Reserve(integer_work * 4);
  problem.matrices_offset = plan.Reserve(matrices * n * n * bytes);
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

MatrixPlan PlanMatrixCall(const Instruction& inst) {
  MatrixPlan plan = inst.Is(Opcode::kCustomCall) ? PlanLapackCall(inst) : PlanOp(inst);
  const routines::MatrixProblem& p = plan.problem;
  const auto order = static_cast<double>(plan.routine.ends_with("gtsv") ? 0
                                         : p.side == 'R'                ? p.n
                                                                        : p.m);
  plan.cycles = static_cast<double>(plan.problems * p.m * p.n) * (10 + order / 8) *
                (plan.clears_results ? 20 : 1);
  return plan;
}

}  // namespace hlocc
