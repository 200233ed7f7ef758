// Cholesky, triangular-solve and the LAPACK calls: each is a batch of independent problems.
#include <absl/functional/function_ref.h>

#include <cmath>

#include "lib/eval/matrix.h"
#include "lib/eval/ops.h"
#include "lib/eval/strided.h"

namespace hlocc::eval {
namespace {

// Calls `solve` on each problem's operands and zeroed results, which have no batch dimensions.
absl::StatusOr<Literal> ForEachProblem(const Instruction& inst, std::span<const Literal> operands,
                                       int64_t batch_rank,
                                       absl::FunctionRef<absl::Status(Values, Values)> solve) {
  const Dims& sizes = operands[0].shape().dims();
  const int64_t count = Product(std::span(sizes).first(batch_rank));
  auto own_sizes = [&](const Literal& x) {
    return Dims(x.shape().dims().begin() + batch_rank, x.shape().dims().end());
  };
  auto flat = [&](const Literal& x) { return Reshaped(x, Concat({count}, own_sizes(x))); };
  const std::vector<Literal> results = Literal(inst.shape()).Leaves();
  for (int64_t i = 0; i < count; ++i) {
    std::vector<Literal> in;
    std::vector<Literal> out;
    for (const Literal& operand : operands) in.push_back(SliceAt(flat(operand), 0, i));
    for (const Literal& result : results) out.emplace_back(Shape(result.type(), own_sizes(result)));
    HLOCC_RETURN_IF_ERROR(solve(in, out));
    for (size_t k = 0; k < results.size(); ++k) {
      Literal same_bytes = flat(results[k]);
      SetSliceAt(same_bytes, 0, i, out[k]);
    }
  }
  return Pack(inst, results);
}

void Put(const Matrix& matrix, Literal& result) { result = matrix.ToLiteral(result.shape()); }

// A pivot that is out of range exchanges nothing.
void PivotsToPermutation(const Literal& pivots, Literal& result) {
  Dims order = Iota(result.shape().element_count());
  for (int64_t i = 0; i < pivots.shape().element_count(); ++i) {
    const int64_t pivot = pivots.GetInt(i);
    if (pivot >= 0 && pivot < std::ssize(order)) std::swap(order[i], order[pivot]);
  }
  for (int64_t i = 0; i < std::ssize(order); ++i) result.SetInt(i, order[i]);
}

void SolveBuiltIn(const LapackCall& call, Values operands, Values results) {
  std::vector<Matrix> x(operands.begin(), operands.end());
  const bool left = call.side == 'L';
  const bool transpose = call.trans != 'N';
  switch (call.routine) {
    case LapackRoutine::kPotrf:
      results[1].SetInt(0, FactorCholesky(x[0], call.uplo == 'L'));
      return Put(x[0], results[0]);
    case LapackRoutine::kGetrf: {
      Matrix pivots(results[1]);
      results[2].SetInt(0, FactorLu(x[0], pivots));
      Put(pivots, results[1]);
      return Put(x[0], results[0]);
    }
    case LapackRoutine::kTrsm:
      return Put(
          SolveTriangular(x[0], x[1],
                          {left, call.uplo == 'L', call.diag == 'U', transpose, call.trans == 'C'}),
          results[0]);
    case LapackRoutine::kGtsv:
      results[4].SetInt(0, SolveTridiagonal(x[0], x[1], x[2], x[3]));
      for (size_t i = 0; i < x.size(); ++i) Put(x[i], results[i]);
      return;
    case LapackRoutine::kGeqrf:
      Put(FactorQr(x[0]), results[1]);
      return Put(x[0], results[0]);
    case LapackRoutine::kOrgqr:
      return Put(FormQ(x[0], x[1]), results[0]);
    case LapackRoutine::kPivotsToPermutation:
      return PivotsToPermutation(operands[0], results[0]);
    default:  // c Q is (Q^H c^H)^H.
      return Put(left ? MultiplyByQ(x[0], x[1], transpose, x[2])
                      : MultiplyByQ(x[0], x[1], !transpose, x[2].Transpose(true)).Transpose(true),
                 results[0]);
  }
}

void TransposeMatrices(Values arrays) {
  for (Literal& array : arrays) {
    if (array.shape().rank() == 2) array = Transposed(array, {1, 0});
  }
}

}  // namespace

// The other triangle is zero. A matrix that is not positive definite gives NaN throughout.
Literal Cholesky(const Instruction& inst, const Literal& operand) {
  const bool lower = inst.Get(attr::kLower);
  const Complex nan(NAN, NAN);
  return *ForEachProblem(inst, {&operand, 1}, inst.rank() - 2, [&](Values in, Values out) {
    Matrix a(in[0]);
    const bool failed = FactorCholesky(a, lower) != 0;
    for (int64_t i = 0; i < a.rows(); ++i) {
      for (int64_t j = 0; j < a.rows(); ++j) {
        if (failed || (lower ? j > i : j < i)) a(i, j) = failed ? nan : 0;
      }
    }
    Put(a, out[0]);
    return absl::OkStatus();
  });
}

Literal TriangularSolve(const Instruction& inst, Values operands) {
  const Transposition op = inst.Get(attr::kTransposeA);
  const TriangularForm form = {inst.Get(attr::kLeftSide), inst.Get(attr::kLower),
                               inst.Get(attr::kUnitDiagonal), op != Transposition::kNone,
                               op == Transposition::kAdjoint};
  return *ForEachProblem(inst, operands, inst.rank() - 2, [&](Values in, Values out) {
    Put(SolveTriangular(Matrix(in[0]), Matrix(in[1]), form), out[0]);
    return absl::OkStatus();
  });
}

absl::StatusOr<Literal> Lapack(const Instruction& inst, Values operands) {
  HLOCC_ASSIGN_OR_RETURN(const LapackCall call, ParseLapackCall(inst));
  const int64_t batch_rank = operands[0].shape().rank() - (call.operand_is_matrix[0] ? 2 : 1);
  // The routines here take matrices by rows, and the system's by columns.
  const bool flip = call.is_transposed == call.is_built_in();
  return ForEachProblem(inst, operands, batch_rank, [&](Values in, Values out) {
    if (flip) TransposeMatrices(in);
    if (flip) TransposeMatrices(out);
    if (call.is_built_in()) {
      SolveBuiltIn(call, in, out);
    } else {
      HLOCC_RETURN_IF_ERROR(CallSystemLapack(call, in, out));
    }
    if (flip) TransposeMatrices(out);
    return absl::OkStatus();
  });
}

}  // namespace hlocc::eval
