// Cholesky, LU and triangular solves of small matrices, with LAPACK's conventions for results,
// pivots and `info`. A lane whose matrix fails goes on with the others.
#include "targets/cpu/kernels/small_matrix_call.h"

namespace hlocc::small_matrix {
namespace {

// Notes that step k failed, unless an earlier one has.
void NoteFailure(const MatrixBuilder& code, const Variable& info, Lanes failed, Lanes k) {
  info.Set(Select(failed & Equal(*info, 0), Resize(code.Position(k + 1), 32), *info));
}

void DivideColumn(const Matrix& a, Term first_row, Lanes k, const Number& by) {
  const Divisor divisor(by);
  a.code->ForRows(first_row, a.rows, [&](const Rows& r) { a.Set(r, k, a(r, k) / divisor); });
}

// Column j loses x times column k.
void SubtractColumn(const Matrix& a, Term first_row, Lanes j, Lanes k, const Number& x) {
  a.code->ForRows(first_row, a.rows,
                  [&](const Rows& r) { a.Set(r, j, SubtractProduct(a(r, j), a(r, k), x)); });
}

// Of row k and the one at `position`, which is not before it.
void ExchangeRows(const MatrixBuilder& code, const Matrix& a, Lanes k, Lanes position) {
  if (a.lanes == 1) {
    return code.ForChosen(position, k + 1, a.rows, [&](Lanes i, Lanes) {
      code.For(0, a.columns, [&](Lanes j) {
        const Number upper = a(k, j);
        a.Set(k, j, a(i, j));
        a.Set(i, j, upper);
      });
    });
  }
  // Together the lanes choose most of the rows, so it is best to walk down each column.
  code.If(code.Any(NotEqual(position, code.Position(k))), [&] {
    code.For(0, a.columns, [&](Lanes j) {
      const Number upper = a(k, j);
      const Variable chosen(upper);
      code.For(k + 1, a.rows, [&](Lanes i) {
        const Lanes mask = Equal(position, code.Position(i));
        const Number lower = a(i, j);
        chosen.Set(Choose(mask, lower, chosen.Get()));
        a.Set(i, j, Choose(mask, upper, lower));
      });
      a.Set(k, j, chosen.Get());
    });
  });
}

// HLO's op: the other triangle is zero, and a matrix that is not positive definite gives NaN.
void FinishCholeskyOp(const MatrixBuilder& code, const Matrix& l, Lanes failed) {
  const Number nan = code.Zero().Map([&](Lanes) { return code.Real(NAN); });
  code.For(0, l.columns, [&](Lanes j) {
    code.ForRows(0, l.rows, [&](const Rows& r) {
      l.Set(r, j, Choose(failed, nan, Choose(code.IsBefore(r, j), code.Zero(), l(r, j))));
    });
  });
}

// op(a) x = b or x op(a) = b, turned into a lower triangle on the left.
struct Substitution {
  explicit Substitution(const LapackCall& call)
      : is_right(call.side == 'R'),
        is_transposed(is_right != (call.trans != 'N')),
        is_reversed(is_transposed == (call.uplo == 'L')),
        is_conjugated(call.trans == 'C'),
        has_unit_diagonal(call.diag == 'U') {}

  // Solves for each column of `x` in place. The rows of a block share the loads of the unknowns
  // before them, and their sums hide each other's latency.
  void Solve(const MatrixBuilder& code, const Matrix& triangle, const Matrix& sides) const {
    const Matrix l = triangle.Transposed(is_transposed).Reversed(is_reversed, is_reversed);
    const Matrix x = sides.Reversed(is_reversed, false);
    const int64_t block = l.rows > 16 && l.parts() == 1 ? 8 : 4;
    const int64_t rest = l.rows % block;
    code.For(0, x.columns, [&](Lanes j) {
      SolveBlock(code, l, x, j, code.Index(0), rest);
      code.For(0, l.rows / block,
               [&](Lanes i) { SolveBlock(code, l, x, j, i * block + rest, block); });
    });
  }

  void SolveBlock(const MatrixBuilder& code, const Matrix& l, const Matrix& x, Lanes j, Lanes first,
                  int64_t count) const {
    const Matrix rows = l.From(first, 0);
    const Matrix square = rows.From(0, first);
    const Matrix unknowns = x.From(first, j);
    std::vector<Variable> sums;
    for (int64_t i = 0; i < count; ++i) sums.emplace_back(unknowns(i));
    auto eliminate = [&](int64_t i, const Number& factor, const Number& known) {
      sums[i].Set(SubtractProduct(sums[i].Get(), Conj(factor, is_conjugated), known));
    };
    code.For(0, first, [&](Lanes k) {
      const Number known = x(k, j);
      const Matrix column = rows.From(0, k);
      for (int64_t i = 0; i < count; ++i) eliminate(i, column(i), known);
    });
    for (int64_t k = 0; k < count; ++k) {
      Number known = sums[k].Get();
      if (!has_unit_diagonal) known = known / Divisor(Conj(square(k, k), is_conjugated));
      unknowns.Set(k, known);
      for (int64_t i = k + 1; i < count; ++i) eliminate(i, square(i, k), known);
    }
  }

  bool is_right;
  bool is_transposed;
  bool is_reversed;
  bool is_conjugated;
  bool has_unit_diagonal;
};

}  // namespace

// The transpose of an upper factor is the lower one of the matrix's transpose.
void EmitCholesky(const Group& group) {
  MatrixBuilder& code = group.code;
  const int64_t n = group.call().n;
  const bool is_upper = group.call().uplo == 'U';
  const Matrix l = group.ReadMatrix(0, n, n, is_upper);
  const Variable info(code.Int32(0));
  code.For(0, n, [&](Lanes k) {
    const Lanes square = l(k, k).re;
    NoteFailure(code, info, ~(square > 0), k);
    const Lanes root = Sqrt(square);
    DivideColumn(l, k + 1, k, root);
    code.For(k + 1, n, [&](Lanes j) { SubtractColumn(l, j, j, k, Conj(l(j, k))); });
    l.Set(k, k, root);
  });
  if (group.arrays.inst.Is(Opcode::kCholesky)) {
    FinishCholeskyOp(code, l, NotEqual(*info, 0));
  } else {
    group.WriteInfo(*info);
  }
  Write(code, l, group.Result(0), is_upper);
}

void EmitLu(const Group& group) {
  MatrixBuilder& code = group.code;
  const Matrix a = group.ReadMatrix(0, group.call().m, group.call().n);
  const Matrix pivots = code.NewList(std::min(a.rows, a.columns), ElementType::kS32);
  const Variable info(code.Int32(0));
  code.For(0, pivots.rows, [&](Lanes k) {
    const Variable largest(Size(a(k, k)));
    const Variable best(code.Position(k));
    code.For(k + 1, a.rows, [&](Lanes i) {
      const Lanes size = Size(a(i, k));
      best.Set(Select(size > *largest, code.Position(i), *best));
      largest.Set(AtLeast(*largest, size));
    });
    pivots.Set(k, Resize(*best + 1, 32));
    ExchangeRows(code, a.Elements(), k, *best);
    const Lanes is_singular = Equal(*largest, 0);
    NoteFailure(code, info, is_singular, k);
    DivideColumn(a, k + 1, k, Choose(is_singular, code.Real(1), a(k, k)));
    code.For(k + 1, a.columns, [&](Lanes j) { SubtractColumn(a, k + 1, j, k, a(k, j)); });
  });
  Write(code, a, group.Result(0));
  Write(code, pivots, group.Result(1));
  group.WriteInfo(*info);
}

void EmitSolve(const Group& group) {
  const Substitution form(group.call());
  const int64_t order = group.matrices.order();
  const Matrix a = group.ReadMatrix(0, order, order);
  const Matrix x = group.ReadMatrix(1, group.call().m, group.call().n);
  form.Solve(group.code, a, x.Transposed(form.is_right));
  Write(group.code, x, group.Result(0));
}

// The triangle is read where it lies. On the left the right-hand sides are columns, which are
// packed as a batch is, and on the right they are rows, which lie side by side already.
void EmitSolveOfSides(const Group& group, Lanes first_side) {
  MatrixBuilder& code = group.code;
  const LapackCall& call = group.call();
  const Substitution form(call);
  const int64_t order = group.matrices.order();
  const int64_t count = std::min<int64_t>(code.form().lanes, group.matrices.length());
  auto sides_in = [&](Problems array) {
    const Matrix view = code.View(array.data, call.m, call.n, call.type);
    return form.is_right ? view.From(first_side, 0) : view.From(0, first_side);
  };
  const Matrix given = sides_in(group.Operand(1));
  const Matrix wanted = sides_in(group.Result(0));
  const Matrix x = code.NewList(order, call.type);
  if (form.is_right) {
    code.For(0, order, [&](Lanes i) { x.Set(i, ReadRun(given, 0, i, count, x.lanes)); });
  } else {
    Read(code, x, {given.data, count});
  }
  form.Solve(code, code.View(group.Operand(0).data, order, order, call.type), x);
  if (form.is_right) {
    code.For(0, order, [&](Lanes i) { WriteRun(wanted, 0, i, count, x(i)); });
  } else {
    Write(code, x, {wanted.data, count});
  }
}

}  // namespace hlocc::small_matrix
