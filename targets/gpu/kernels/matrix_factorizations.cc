// Emits the Cholesky, LU and QR factorizations of small matrices, and of the narrow panels into
// which the pass expand-factorizations cuts large ones. Results are in LAPACK's form, by columns.
//
// Each step finishes one column, and then the whole team updates all that lies to its right.
#include <cfloat>
#include <cmath>

#include "lib/ir/lapack_call.h"
#include "targets/gpu/kernels/emitters.h"
#include "targets/gpu/kernels/matrix_team.h"

namespace hlocc {
namespace {

using lanes::Lanes;
using State = ThreadCode::State;

void CopyIn(MatrixTeam& team, MatrixTeam::Size size) {
  team.ForEntries(size, [&](Lanes i, Lanes j, Lanes offset) {
    team.matrix(0).Set(i, j, team.code().Read(team.function().inputs()[0], offset));
  });
  team.code().Barrier();
}

// The rows down to the last that is not zero, which are all that LU and QR change. A panel of a
// large matrix keeps its height as the work moves on, and has ever more zeros at its end.
Lanes RowsInUse(MatrixTeam& team, MatrixTeam::Size size) {
  ThreadCode& code = team.code();
  if (size.rows <= 2 * size.columns) return code.Int(size.rows);
  State rows = {Resize(code.Int(size.columns), 32)};
  code.For(0, size.columns, 1, rows, [&](Lanes j) {
    team.ForX(code.AsInt(rows[0]), size.rows, rows, [&](Lanes i) {
      const Lanes is_zero = Equal(team.Magnitude(team.matrix(0)(i, j)), 0);
      rows[0] = Select(is_zero, rows[0], Resize(i + 1, 32));
    });
    rows[0] = team.Reduce(rows[0], ElementType::kS32, Opcode::kMaximum);
  });
  return code.AsInt(rows[0]);
}

void CopyOut(MatrixTeam& team, MatrixTeam::Size size) {
  team.ForEntries(
      size, [&](Lanes i, Lanes j, Lanes offset) { team.Output(0, offset, team.matrix(0)(i, j)); });
}

// a(i, j) -= a(i, k) * factor, for the rows from `first` on.
void SubtractColumn(MatrixTeam& team, Lanes j, Lanes k, Lanes factor, Lanes first,
                    lanes::Term rows) {
  const TeamMatrix& a = team.matrix(0);
  team.ForX(first, rows, [&](Lanes i) {
    const Lanes entry = a(i, j);
    a.Set(i, j, team.SubtractProduct(entry, a(i, k), factor));
  });
}

// The first row with the largest entry of column k, from the diagonal down. As in a scan from the
// top, a NaN is chosen only if it is on the diagonal.
Lanes FindPivot(MatrixTeam& team, Lanes k, Lanes rows) {
  auto better = [](const State& a, const State& b) {
    const Lanes first = (a[0] > b[0]) | (Equal(a[0], b[0]) & (a[1] < b[1]));
    return State{Select(first, a[0], b[0]), Select(first, a[1], b[1])};
  };
  const Lanes none = team.RealPart(team.Number(-1));
  State best = {none, Resize(k, 32)};
  team.ForX(k, rows, best, [&](Lanes i) {
    const Lanes size = team.Magnitude(team.matrix(0)(i, k));
    const Lanes of_nan = Select(Equal(i, k), HUGE_VAL, none);
    best = better(best, {Select(IsNan(size), of_nan, size), Resize(i, 32)});
  });
  best = team.Reduce(best, {ComponentType(team.type()), ElementType::kS32}, better);
  return team.code().AsInt(best[1]);
}

// The reflection I - tau v v^H that turns a column into (beta, 0, ..., 0), where v is the column
// over `divisor`, but for its first entry of one.
struct Reflection {
  Lanes is_needed;
  Lanes beta;
  Lanes tau;
  Lanes divisor;
};

Reflection FindReflection(MatrixTeam& team, Lanes k, Lanes rows) {
  const TeamMatrix& a = team.matrix(0);
  const ElementType real = ComponentType(team.type());
  auto fold = [&](Opcode opcode, Lanes first, absl::FunctionRef<Lanes(Lanes)> term) {
    State total = {team.RealPart(team.Number(0))};
    team.ForX(first, rows, total, [&](Lanes i) {
      llvm::Value* operands[] = {total[0].value(), term(a(i, k)).value()};
      total[0] = team.code().Of(team.code().arithmetic().Emit(opcode, real, operands));
    });
    return team.Reduce(total[0], real, opcode);
  };
  const Lanes alpha = a(k, k);
  const Lanes below = fold(Opcode::kMaximum, k + 1, [&](Lanes z) { return team.Magnitude(z); });
  // Scaled, so that no square overflows. An infinity stays one.
  const double largest = real == ElementType::kF32 ? FLT_MAX : DBL_MAX;
  const Lanes scale = AtMost(AtLeast(below, team.Magnitude(alpha)), largest);
  const Lanes squares = fold(Opcode::kAdd, k, [&](Lanes z) {
    z = team.MapParts(z, [&](Lanes part) { return part / scale; });
    return team.RealPart(team.Apply(Opcode::kMultiply, z, team.Conjugate(z)));
  });
  const Lanes beta = -CopySign(scale * Sqrt(squares), team.RealPart(alpha));
  const Lanes divisor = team.Apply(Opcode::kSubtract, alpha, team.FromReal(beta));
  const Lanes is_needed = NotEqual(below + Abs(team.ImagPart(alpha)), 0);
  const Lanes tau = team.MapParts(divisor, [&](Lanes part) { return -part / beta; });
  return {is_needed, team.FromReal(beta), team.Choose(is_needed, tau, team.Number(0)), divisor};
}

// Applies the adjoint of the reflection in column k to the columns after it.
void Reflect(MatrixTeam& team, const Reflection& reflection, Lanes k, Lanes rows, int64_t columns) {
  const TeamMatrix& a = team.matrix(0);
  auto v = [&](Lanes i) { return team.Choose(Equal(i, k), team.Number(1), a(i, k)); };
  // Threads with no column also take part in the reduction.
  team.code().For(k + 1, columns, team.width(), [&](Lanes first) {
    const Lanes j = first + team.y();
    const Lanes end = Select(reflection.is_needed & (j < columns), rows, k);
    State sum = {team.Number(0)};
    team.ForX(k, end, sum, [&](Lanes i) {
      const Lanes entry = a(i, j);
      sum[0] = team.AddProduct(sum[0], team.Conjugate(v(i)), entry);
    });
    const Lanes along = team.Reduce(sum[0], team.type(), Opcode::kAdd);
    const Lanes factor = team.Apply(Opcode::kMultiply, team.Conjugate(reflection.tau), along);
    team.ForX(k, end, [&](Lanes i) {
      const Lanes entry = a(i, j);
      a.Set(i, j, team.SubtractProduct(entry, v(i), factor));
    });
  });
}

// Columns are divided by the root of their diagonal only at the end, so a step needs one barrier.
void EmitCholesky(GpuJob& job, const LapackCall& call) {
  const int64_t n = call.n;
  MatrixTeam team(job);
  ThreadCode& code = team.code();
  const ArrayRef& input = team.function().inputs()[0];
  const TeamMatrix& a = team.matrix(0);
  // The upper factor is the transpose of the lower factor of the transpose.
  auto for_entries = [&](absl::FunctionRef<void(Lanes, Lanes, Lanes)> body) {
    team.ForEntries({n, n}, [&](Lanes i, Lanes j, Lanes offset) {
      call.uplo == 'L' ? body(i, j, offset) : body(j, i, offset);
    });
  };
  for_entries([&](Lanes i, Lanes j, Lanes offset) { a.Set(i, j, code.Read(input, offset)); });
  code.Barrier();

  State failed = {code.Int(n)};  // The first column whose diagonal is not positive.
  code.For(0, n, 1, failed, [&](Lanes k) {
    const Lanes diagonal = team.RealPart(a(k, k));
    failed[0] = Select(diagonal > 0, failed[0], AtMost(failed[0], k));
    const Lanes scale = 1 / Sqrt(diagonal);
    team.ForY(k + 1, n, [&](Lanes j) {
      const Lanes factor =
          team.MapParts(team.Conjugate(a(j, k)), [&](Lanes part) { return part * scale * scale; });
      SubtractColumn(team, j, k, factor, j, n);
    });
    code.Barrier();
  });

  for_entries([&](Lanes i, Lanes j, Lanes offset) {
    const Lanes root = Sqrt(team.RealPart(a(j, j)));
    const Lanes below = team.MapParts(a(i, j), [&](Lanes part) { return part / root; });
    const Lanes factor = team.Choose(Equal(i, j), team.FromReal(root), below);
    const Lanes original = code.Read(input, offset);
    team.Output(0, offset, team.Choose((i >= j) & (j < failed[0]), factor, original));
  });
  team.OutputOnce(1, team.problem(), Resize(Select(failed[0] < n, failed[0] + 1, 0), 32));
  team.function().Finish();
}

void EmitLu(GpuJob& job, const LapackCall& call) {
  const int64_t steps = std::min(call.m, call.n);
  MatrixTeam team(job);
  ThreadCode& code = team.code();
  const TeamMatrix& a = team.matrix(0);
  CopyIn(team, {call.m, call.n});
  const Lanes rows = RowsInUse(team, {call.m, call.n});

  State info = {code.Int(0)};
  code.For(0, steps, 1, info, [&](Lanes k) {
    const Lanes row = FindPivot(team, k, rows);
    const Lanes pivot = a(row, k);
    const Lanes displaced = a(k, k);
    const Lanes is_singular = Equal(team.Magnitude(pivot), 0);
    info[0] = Select(is_singular & Equal(info[0], 0), k + 1, info[0]);
    team.OutputOnce(1, team.problem() * steps + k, Resize(row + 1, 32));
    code.Barrier();

    team.ForAll(0, call.n, [&](Lanes j) {
      code.If(NotEqual(j, k), [&] {
        const Lanes upper = a(k, j);
        a.Set(k, j, a(row, j));
        a.Set(row, j, upper);
      });
    });
    team.ForAll(k, rows, [&](Lanes i) {
      const Lanes entry = team.Choose(Equal(i, row), displaced, a(i, k));
      const Lanes ratio =
          team.Choose(is_singular, entry, team.Apply(Opcode::kDivide, entry, pivot));
      a.Set(i, k, team.Choose(Equal(i, k), pivot, ratio));
    });
    code.Barrier();

    team.ForY(k + 1, call.n, [&](Lanes j) { SubtractColumn(team, j, k, a(k, j), k + 1, rows); });
    code.Barrier();
  });

  CopyOut(team, {call.m, call.n});
  team.OutputOnce(2, team.problem(), Resize(info[0], 32));
  team.function().Finish();
}

void EmitQr(GpuJob& job, const LapackCall& call) {
  const int64_t steps = std::min(call.m, call.n);
  MatrixTeam team(job);
  ThreadCode& code = team.code();
  const TeamMatrix& a = team.matrix(0);
  CopyIn(team, {call.m, call.n});
  const Lanes rows = RowsInUse(team, {call.m, call.n});

  code.For(0, steps, 1, [&](Lanes k) {
    const Reflection reflection = FindReflection(team, k, rows);
    team.OutputOnce(1, team.problem() * steps + k, reflection.tau);
    code.Barrier();
    code.If(reflection.is_needed, [&] {
      team.ForAll(k, rows, [&](Lanes i) {
        const Lanes ratio = team.Apply(Opcode::kDivide, a(i, k), reflection.divisor);
        a.Set(i, k, team.Choose(Equal(i, k), reflection.beta, ratio));
      });
    });
    code.Barrier();
    Reflect(team, reflection, k, rows, call.n);
    code.Barrier();
  });

  CopyOut(team, {call.m, call.n});
  team.function().Finish();
}

// Each thread follows one row back through the exchanges.
void EmitPermutation(GpuJob& job, const LapackCall& call) {
  const int64_t steps = job.kernel.instruction().operand(0)->dims().back();
  LaunchForEachItem(job, "", call.batch * call.m, [&](GpuFunction& f, const IndexExpr& item) {
    ThreadCode code(f);
    const Lanes offset = code.AsInt(item);
    const Lanes pivots = Quotient(offset, call.m) * steps;
    State row = {Resize(Remainder(offset, call.m), 32)};
    code.For(0, steps, 1, row, [&](Lanes done) {
      const Lanes step = (steps - 1) - done;
      const Lanes k = Resize(step, 32);
      const Lanes given = code.Load(f.inputs()[0], pivots + step);
      const Lanes pivot = Select(Below(given, call.m), given, k);
      const Lanes unless_k = Select(Equal(row[0], pivot), k, row[0]);
      row[0] = Select(Equal(row[0], k), pivot, unless_k);
    });
    code.Store(f.outputs()[0], offset, row[0]);
  });
}

}  // namespace

void EmitMatrixKernel(GpuJob& job) {
  const Instruction& inst = job.kernel.instruction();
  if (inst.Is(Opcode::kTriangularSolve)) return EmitTriangularSolve(job);
  const absl::StatusOr<LapackCall> call = ParseLapackCall(inst);
  HLOCC_CHECK(call.ok() && call->is_transposed);
  switch (call->routine) {
    case LapackRoutine::kPotrf:
      return EmitCholesky(job, *call);
    case LapackRoutine::kGetrf:
      return EmitLu(job, *call);
    case LapackRoutine::kGeqrf:
      return EmitQr(job, *call);
    case LapackRoutine::kPivotsToPermutation:
      return EmitPermutation(job, *call);
    default:
      HLOCC_FAIL("{} has no GPU emitter", inst.Get(attr::kCustomCallTarget));
  }
}

}  // namespace hlocc
