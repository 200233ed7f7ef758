// Eigenvalues of small Hermitian matrices, and singular values of any, with their vectors.
//
// Reflectors take the matrix to a real band, and the QR iteration takes that to a diagonal. Its
// rotations are gathered in a real square matrix, to which the reflectors are applied at the end,
// so that a complex or a tall matrix makes them no dearer. LapackCall::has_small_spectrum says what
// the results hold where LAPACK leaves that open.
#include "targets/cpu/kernels/qr_iteration.h"
#include "targets/cpu/kernels/small_matrix_call.h"
#include "targets/cpu/kernels/small_reflectors.h"

namespace hlocc::small_matrix {
namespace {

void Transform(const Matrix& a, absl::FunctionRef<Number(const Number&)> f) {
  a.code->For(0, a.columns, [&](Lanes j) {
    a.code->ForRows(0, a.rows, [&](const Rows& r) { a.Set(r, j, f(a(r, j))); });
  });
}

// The reflectors on one side of the band. That of column k starts in row k + offset.
struct Side {
  Matrix vectors;
  Matrix taus;
  int64_t offset;

  // The last reflector of a real matrix would have one row, and change nothing.
  int64_t count() const {
    return std::min(vectors.columns, vectors.rows - offset - (vectors.parts() == 1 ? 1 : 0));
  }
};

class Spectrum {
 public:
  // Scales `a`, which has no more columns than rows, in place.
  Spectrum(const Group& group, const Matrix& a)
      : group_(group),
        code_(group.code),
        real_(ComponentType(group.call().type)),
        largest_(Largest(a)),
        // The whole factor may be out of range, so half of it is applied twice.
        half_exponent_((WorkingExponent(code_) - ExponentOf(largest_)) >> 1),
        is_finite_(FromBits(largest_) < HUGE_VAL),
        band_{code_.NewList(a.columns, real_), code_.NewList(a.columns + 1, real_),
              Scaled(FromBits(largest_), PowerOfTwo(half_exponent_)).re} {
    const Lanes factor = PowerOfTwo(half_exponent_);
    Transform(a, [&](const Number& x) { return Scaled(x, factor); });
    band_.beside.Set(0, code_.Real(0));
    band_.beside.Set(a.columns, code_.Real(0));
    if (group.call().mode == 'N') return;
    band_.right = NewIdentity(a.columns);
    if (group.matrices.is_svd()) band_.left = NewIdentity(a.columns);
  }

  const Band& band() const { return band_; }

  // Orders the values, with their vectors, and gives those their signs.
  void Arrange() const {
    const Matrix& d = band_.diagonal;
    const bool is_svd = group_.matrices.is_svd();
    code_.For(0, d.rows, [&](Lanes k) {
      const Lanes value = d[k];
      if (is_svd) d.Set(k, Abs(value));
      if (!band_.right) return;
      const Lanes sign = Select((*band_.right)(0, k).re < 0, code_.Real(-1), 1);
      ScaleColumn(*band_.right, k, sign);
      if (band_.left) ScaleColumn(*band_.left, k, Select(value < 0, -sign, sign));
    });
    code_.For(0, d.rows - 1, [&](Lanes k) {
      const Variable extreme(d[k]);
      const Variable best(code_.Position(k));
      code_.For(k + 1, d.rows, [&](Lanes i) {
        const Lanes value = d[i];
        const Lanes old = *extreme;
        best.Set(Select(is_svd ? value > old : value < old, code_.Position(i), *best));
        extreme.Set(is_svd ? AtLeast(old, value) : AtMost(old, value));
      });
      code_.ForChosen(*best, k + 1, d.rows, [&](Lanes i, Lanes mask) {
        d.Set(i, Choose(mask, d[k], d[i]));
        ExchangeColumns(band_.right, k, i, mask);
        ExchangeColumns(band_.left, k, i, mask);
      });
      d.Set(k, *extreme);
    });
  }

  void WriteValues(Lanes has_failed) const {
    const Matrix& d = band_.diagonal;
    const Lanes factor = PowerOfTwo(-half_exponent_);
    code_.For(0, d.rows, [&](Lanes k) { d.Set(k, Finished(Scaled(d[k], factor))); });
    Write(code_, d, group_.Result(1));
    const Lanes info = Select(has_failed, code_.Int32(1), 0);
    group_.WriteInfo(Select(is_finite_, info, LapackCall::kNonFiniteInfo));
  }

  // The product of the reflectors and `rotations`, which an identity extends to `columns`.
  void WriteVectors(const Side& side, const Matrix& rotations, int64_t columns, int result,
                    bool by_rows, bool conjugated) const {
    const Matrix q = NewLike(code_, side.vectors.rows, columns, group_.call().type, by_rows);
    if (q.rows > rotations.rows) code_.Fill(q, 1);
    code_.For(0, rotations.columns, [&](Lanes j) {
      code_.ForRows(0, rotations.rows, [&](const Rows& r) { q.Set(r, j, rotations(r, j)); });
    });
    code_.ForDown(0, side.count(), [&](Lanes k) {
      Reflector{side.vectors, k + side.offset, k, side.taus(k)}.ApplyLeft(q, 0);
    });
    Transform(q, [&](const Number& x) { return Finished(Conj(x, conjugated)); });
    Write(code_, q, group_.Result(result), by_rows);
  }

 private:
  static Lanes Largest(const Matrix& a) {
    return a.code->LargestInRows(0, a.rows, [&](Lanes before, const Rows& r) {
      const Variable largest(before);
      a.code->For(0, a.columns, [&](Lanes j) { largest.Set(LargestBits(*largest, a(r, j))); });
      return *largest;
    });
  }

  static Number Scaled(const Number& x, Lanes factor) { return x * factor * factor; }

  // Adding zero clears the sign of a zero, which could tell of the other lanes.
  Number Finished(const Number& x) const {
    return x.Map([&](Lanes part) { return Choose(is_finite_, part + 0, code_.Real(NAN)).re; });
  }

  Matrix NewIdentity(int64_t order) const {
    const Matrix z = code_.NewMatrix(order, order, real_);
    code_.Fill(z, 1);
    return z;
  }

  void ScaleColumn(const Matrix& z, Lanes k, Lanes factor) const {
    code_.ForRows(0, z.rows, [&](const Rows& r) { z.Set(r, k, z(r, k) * factor); });
  }

  void ExchangeColumns(const std::optional<Matrix>& z, Lanes j, Lanes k, Lanes mask) const {
    if (!z) return;
    code_.ForRows(0, z->rows, [&](const Rows& r) {
      const Number x = (*z)(r, j);
      const Number y = (*z)(r, k);
      z->Set(r, j, Choose(mask, y, x));
      z->Set(r, k, Choose(mask, x, y));
    });
  }

  const Group& group_;
  MatrixBuilder& code_;
  ElementType real_;
  Lanes largest_;  // The bits of the largest part of an entry.
  Lanes half_exponent_;
  Lanes is_finite_;
  Band band_;
};

// Makes the whole matrix of the triangle that is given.
void Mirror(const MatrixBuilder& code, const Matrix& a, bool is_upper) {
  const Matrix lower = a.Elements().Transposed(is_upper);
  code.For(0, a.rows, [&](Lanes j) {
    if (a.parts() == 2) lower.Set(j, j, lower(j, j).re);
    code.For(j + 1, a.rows, [&](Lanes i) { lower.Set(j, i, Conj(lower(i, j))); });
  });
}

}  // namespace

void EmitEigenvalues(const Group& group) {
  MatrixBuilder& code = group.code;
  const int64_t n = group.call().n;
  const Matrix a = group.ReadMatrix(0, n, n);
  Mirror(code, a, group.call().uplo == 'U');
  const Spectrum spectrum(group, a);
  const Band& band = spectrum.band();
  const Side side = {a, code.NewList(n, group.call().type), 1};
  code.For(0, n - 1, [&](Lanes k) {
    const auto [h, beta] = MakeReflector(a, k + 1, k);
    band.diagonal.Set(k, a(k, k).re);
    band.beside.Set(k + 1, beta);
    side.taus.Set(k, h.tau);
    h.Adjoint().ApplyLeft(a, k + 1);
    h.ApplyRight(a, k + 1);
  });
  band.diagonal.Set(n - 1, a(n - 1, n - 1).re);

  const Lanes has_failed = DiagonalizeSymmetric(code, band);
  spectrum.Arrange();
  spectrum.WriteValues(has_failed);
  if (!band.right) return group.Clear(0);
  spectrum.WriteVectors(side, *band.right, n, 0, /*by_rows=*/false, /*conjugated=*/false);
}

// A wide matrix is the transpose of a tall U S V^H, and so it is conj(V) S U^T.
void EmitSvd(const Group& group) {
  MatrixBuilder& code = group.code;
  const LapackCall& call = group.call();
  const bool is_wide = call.m < call.n;
  const int64_t m = std::max(call.m, call.n);
  const int64_t n = std::min(call.m, call.n);
  const Matrix a = group.ReadMatrix(0, m, n, is_wide);
  const Spectrum spectrum(group, a);
  const Band& band = spectrum.band();
  const Side left = {a, code.NewList(n, call.type), 0};
  const Side right = {code.NewMatrix(n, n, call.type), code.NewList(n, call.type), 1};
  if (right.vectors.is_padded) code.Fill(right.vectors, 0);
  code.For(0, n, [&](Lanes k) {
    const auto [h, diagonal] = MakeReflector(a, k, k);
    band.diagonal.Set(k, diagonal);
    left.taus.Set(k, h.tau);
    const Lanes next = k + 1;
    code.If(next < n, [&] {
      h.Adjoint().ApplyLeft(a, next);
      code.For(next, n, [&](Lanes j) { right.vectors.Elements().Set(j, k, Conj(a(k, j))); });
      const auto [g, beside] = MakeReflector(right.vectors, next, k);
      band.beside.Set(next, beside);
      right.taus.Set(k, g.tau);
      g.ApplyRight(a, next);
    });
  });

  const Lanes has_failed = DiagonalizeBidiagonal(code, band);
  spectrum.Arrange();
  spectrum.WriteValues(has_failed);
  group.Clear(0);
  if (!band.left || !band.right) {
    group.Clear(2);
    return group.Clear(3);
  }
  spectrum.WriteVectors(left, *band.left, call.mode == 'A' ? m : n, is_wide ? 3 : 2,
                        /*by_rows=*/is_wide, /*conjugated=*/false);
  spectrum.WriteVectors(right, *band.right, n, is_wide ? 2 : 3, /*by_rows=*/!is_wide,
                        /*conjugated=*/true);
}

}  // namespace hlocc::small_matrix
