// Reflectors, and the QR factorization of small matrices by them.
#include "targets/cpu/kernels/small_reflectors.h"

#include "targets/cpu/kernels/small_matrix_call.h"

namespace hlocc::small_matrix {
namespace {

bool IsKnownIdentity(const Reflector& h) {
  const auto* known = llvm::dyn_cast<llvm::Constant>(h.tau.re.value());
  return !h.tau.im && known != nullptr && known->isNullValue();
}

Lanes AddSquare(Lanes sum, const Number& x) {
  x.Map([&](Lanes part) { return sum = MulAdd(part, part, sum); });
  return sum;
}

// Calls `apply` with each reflector of an orgqr or an ormqr.
void ForEachGiven(const Group& group, bool backwards,
                  absl::FunctionRef<void(const Reflector&)> apply) {
  MatrixBuilder& code = group.code;
  const Matrix vectors =
      group.ReadMatrix(0, group.matrices.order(), group.matrices.reflector_columns);
  const Matrix taus = code.NewList(group.matrices.reflectors, group.call().type);
  Read(code, taus, group.Operand(1));
  auto step = [&](Lanes k) {
    vectors.Set(k, k, code.Real(1));
    apply({vectors, k, k, taus(k)});
  };
  backwards ? code.ForDown(0, taus.rows, step) : code.For(0, taus.rows, step);
}

}  // namespace

// Where tau is zero, an infinity in `c` must not become a NaN.
void Reflector::ApplyLeft(const Matrix& c, Term first_column) const {
  if (IsKnownIdentity(*this)) return;
  const MatrixBuilder& code = *c.code;
  const Lanes size = Size(tau);
  code.For(first_column, c.columns, [&](Lanes j) {
    const Number sum =
        code.SumRows(first, c.rows, code.Zero(), [&](const Number& total, const Rows& r) {
          return AddProduct(total, Conj(vectors(r, column)), c(r, j));
        });
    const Number weight = Choose(Equal(size, 0), code.Zero(), sum * tau);
    code.ForRows(first, c.rows, [&](const Rows& r) {
      c.Set(r, j, SubtractProduct(c(r, j), vectors(r, column), weight));
    });
  });
}

void Reflector::ApplyRight(const Matrix& c, Term first_row) const {
  if (IsKnownIdentity(*this)) return;
  const MatrixBuilder& code = *c.code;
  const Lanes size = Size(tau);
  code.ForRows(first_row, c.rows, [&](const Rows& r) {
    const Variable sum(c(r, first));
    code.For(first + 1, c.columns,
             [&](Lanes j) { sum.Set(AddProduct(sum.Get(), c(r, j), vectors(j, column))); });
    const Number weight = Choose(Equal(size, 0), code.Zero(), sum.Get() * tau);
    code.For(first, c.columns, [&](Lanes j) {
      c.Set(r, j, SubtractProduct(c(r, j), weight, Conj(vectors(j, column))));
    });
  });
}

// The column is scaled by a power of two, so that no square that matters overflows or underflows.
std::pair<Reflector, Lanes> MakeReflector(const Matrix& a, Lanes first, Lanes column) {
  const MatrixBuilder& code = *a.code;
  const Number alpha = a(first, column);
  if (!alpha.im && Known(first) == a.rows - 1) return {{a, first, column, code.Real(0)}, alpha.re};
  const Lanes tail = first + 1;
  Lanes largest = code.LargestInRows(
      tail, a.rows, [&](Lanes so_far, const Rows& r) { return LargestBits(so_far, a(r, column)); });
  if (alpha.im) largest = LargestBits(largest, *alpha.im);
  const Lanes is_needed = NotEqual(largest, 0);
  const Lanes exponent = ExponentOf(LargestBits(largest, alpha.re));
  const int limit = code.is_single() ? 126 : 1022;
  const Lanes clamped = AtMost(AtLeast(exponent, -limit), limit);
  const Lanes scale = PowerOfTwo(-clamped);

  const Number lead = alpha * scale;
  const Number squares =
      code.SumRows(tail, a.rows, code.Real(0), [&](const Number& sum, const Rows& r) {
        return Number(AddSquare(sum.re, a(r, column) * scale));
      });
  const Lanes beta = -CopySign(Sqrt(AddSquare(squares.re, lead)), lead.re);
  Number gap = lead;  // At least as large as beta.
  gap.re = Select(is_needed, lead.re - beta, 1);
  const Number inverse =
      gap.im ? Conj(gap) / Divisor(AddSquare(code.Real(0), gap)) : Number(1 / gap.re);
  if (!a.is_padded) a.Set(first, column, code.Real(1));
  code.ForRows(a.is_padded ? first : tail, a.rows, [&](const Rows& r) {
    const Number v = a(r, column) * scale * inverse;
    a.Set(r, column, a.is_padded ? Choose(code.IsBefore(r, tail), code.Real(1), v) : v);
  });
  const Number tau = Choose(is_needed, -gap / Divisor(beta), code.Zero());
  return {{a, first, column, tau}, Select(is_needed, beta * PowerOfTwo(clamped), alpha.re)};
}

void EmitQr(const Group& group) {
  MatrixBuilder& code = group.code;
  const Matrix a = group.ReadMatrix(0, group.call().m, group.call().n);
  const Matrix taus = code.NewList(std::min(a.rows, a.columns), group.call().type);
  code.For(0, taus.rows, [&](Lanes k) {
    const auto [h, beta] = MakeReflector(a, k, k);
    h.Adjoint().ApplyLeft(a, k + 1);
    a.Set(k, k, beta);
    taus.Set(k, h.tau);
  });
  Write(code, a, group.Result(0));
  Write(code, taus, group.Result(1));
}

void EmitQ(const Group& group) {
  const Matrix q = NewLike(group.code, group.call().m, group.call().n, group.call().type);
  group.code.Fill(q, 1);
  ForEachGiven(group, /*backwards=*/true, [&](const Reflector& h) { h.ApplyLeft(q, h.column); });
  Write(group.code, q, group.Result(0));
}

void EmitProductWithQ(const Group& group) {
  const bool is_left = group.call().side == 'L';
  const bool is_adjoint = group.call().trans != 'N';
  const Matrix c = group.ReadMatrix(2, group.call().m, group.call().n);
  ForEachGiven(group, /*backwards=*/is_left != is_adjoint, [&](const Reflector& given) {
    const Reflector h = is_adjoint ? given.Adjoint() : given;
    is_left ? h.ApplyLeft(c, 0) : h.ApplyRight(c, 0);
  });
  Write(group.code, c, group.Result(0));
}

}  // namespace hlocc::small_matrix
