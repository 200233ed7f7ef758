#include "targets/cpu/kernels/small_matrix_call.h"

namespace hlocc {
namespace small_matrix {
namespace {

void EmitGroup(const Group& group) {
  switch (group.call().routine) {
    case LapackRoutine::kPotrf:
      return EmitCholesky(group);
    case LapackRoutine::kGetrf:
      return EmitLu(group);
    case LapackRoutine::kTrsm:
      return EmitSolve(group);
    case LapackRoutine::kGeqrf:
      return EmitQr(group);
    case LapackRoutine::kOrgqr:
      return EmitQ(group);
    case LapackRoutine::kOrmqr:
      return EmitProductWithQ(group);
    case LapackRoutine::kSyevd:
      return EmitEigenvalues(group);
    default:
      return EmitSvd(group);
  }
}

// The first of the things in group `number`. The last group moves back to end with them, and so
// writes some results a second time, with the same bits.
Lanes FirstOfGroup(Lanes number, int lanes, int64_t count) {
  if (count <= lanes) return Term(0).Like(number);
  return count % lanes == 0 ? number * lanes : AtMost(number * lanes, count - lanes);
}

int64_t ResultBytes(const Group& group, int number) {
  return group.arrays.inst.shape().Leaves()[number].byte_size() / group.call().batch;
}

}  // namespace

Problems Group::Operand(int number) const {
  const int64_t bytes = arrays.inst.operand(number)->shape().byte_size() / call().batch;
  return {ElementAddress(arrays.operands[number], first, bytes), count};
}

Problems Group::Result(int number) const {
  return {ElementAddress(arrays.results[number], first, ResultBytes(*this, number)), count};
}

Matrix Group::ReadMatrix(int operand, int64_t rows, int64_t columns, bool by_rows) const {
  const Matrix a = NewLike(code, rows, columns, call().type, by_rows);
  Read(code, a, Operand(operand), by_rows);
  return a;
}

void Group::WriteInfo(Lanes info) const {
  const Problems to = Result(static_cast<int>(arrays.results.size()) - 1);
  WriteRun(code.View(to.data, count, 1, ElementType::kS32), 0, 0, count, info);
}

void Group::Clear(int result) const {
  const int64_t bytes = ResultBytes(*this, result) * count;
  if (bytes == 0) return;
  code.b().CreateMemSet(Result(result).data, code.b().getInt8(0), code.Index(bytes).value(), {});
}

}  // namespace small_matrix

void EmitSmallMatrixCall(const LibraryCall& call, const SmallMatrices& matrices) {
  using small_matrix::FirstOfGroup;
  using small_matrix::Lanes;
  using small_matrix::MatrixBuilder;
  const SmallMatrixPlan plan = PlanSmallMatrices(matrices, PlanOf(call.inst));
  const bool by_sides = matrices.is_solve() && plan.batch_lanes == 1;
  const MatrixBuilder::Form form = {.type = matrices.call.type,
                                    .lanes = by_sides ? plan.inner_lanes : plan.batch_lanes,
                                    .row_lanes = by_sides ? 1 : plan.inner_lanes,
                                    .is_unrolled = plan.is_unrolled};
  const MatrixBuilder outer(call.context, form, call.scratch, plan.scratch_bytes);
  const int64_t batch = matrices.call.batch;
  auto emit_problem = [&](Lanes problem) {
    MatrixBuilder code = outer;
    if (by_sides) {
      const Lanes groups = code.Index(plan.problems / batch);
      const Lanes matrix = problem.With(call.b().CreateUDiv(problem.value(), groups.value()));
      small_matrix::EmitSolveOfSides(
          {code, call, matrices, matrix, 1},
          FirstOfGroup(problem - matrix * groups, form.lanes, matrices.length()));
    } else {
      small_matrix::EmitGroup({code, call, matrices, FirstOfGroup(problem, form.lanes, batch),
                               std::min<int64_t>(form.lanes, batch)});
    }
    code.Release();
  };
  // The right-hand sides of an inline solve may all be in registers.
  PlanOf(call.inst).is_inline&& batch == 1 ? outer.For(call.begin, call.end, emit_problem)
                                           : outer.Loop(call.begin, call.end, emit_problem);
}

}  // namespace hlocc
