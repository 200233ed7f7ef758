#include "lib/eval/matrix.h"

#include <cmath>

#include "lib/eval/elementwise.h"

namespace hlocc::eval {
namespace {

// Real matrices are held as complex ones, and must not get NaNs from infinity times a zero part.
Complex Times(Complex a, Complex b) {
  return a.imag() == 0 && b.imag() == 0 ? Complex(a.real() * b.real()) : Multiply(a, b);
}

Complex Over(Complex a, Complex b) {
  return a.imag() == 0 && b.imag() == 0 ? Complex(a.real() / b.real()) : a / b;
}

// What LAPACK compares to choose a pivot.
double Magnitude(Complex z) { return std::fabs(z.real()) + std::fabs(z.imag()); }

// The norm of a vector with one more entry. Unlike std::hypot, it keeps a NaN beside an infinity.
double Norm(double norm, Complex entry) {
  return std::isnan(norm + Magnitude(entry)) ? NAN : std::hypot(norm, std::abs(entry));
}

void SwapRows(Matrix& a, int64_t i, int64_t j) {
  for (int64_t column = 0; column < a.columns(); ++column) std::swap(a(i, column), a(j, column));
}

// Row `target` -= factor * row `source`, from column `first` on.
void SubtractRow(Matrix& a, int64_t target, Complex factor, int64_t source, int64_t first = 0) {
  for (int64_t j = first; j < a.columns(); ++j) a(target, j) -= Times(factor, a(source, j));
}

void DivideRow(Matrix& a, int64_t row, Complex divisor) {
  for (int64_t j = 0; j < a.columns(); ++j) a(row, j) = Over(a(row, j), divisor);
}

// Applies I - tau v v^H to the columns of `c` from `first` on. v is 1 at row k, and below that it
// is column k of `reflectors`.
void Reflect(const Matrix& reflectors, int64_t k, Complex tau, Matrix& c, int64_t first) {
  if (tau == 0.0) return;
  for (int64_t j = first; j < c.columns(); ++j) {
    Complex along = c(k, j);
    for (int64_t i = k + 1; i < c.rows(); ++i) along += Times(std::conj(reflectors(i, k)), c(i, j));
    along = Times(tau, along);
    c(k, j) -= along;
    for (int64_t i = k + 1; i < c.rows(); ++i) c(i, j) -= Times(reflectors(i, k), along);
  }
}

}  // namespace

Matrix::Matrix(const Literal& array)
    : Matrix(array.shape().dim(0), array.shape().rank() == 2 ? array.shape().dim(1) : 1) {
  for (int64_t i = 0; i < std::ssize(data_); ++i) data_[i] = array.GetComplex(i);
}

Literal Matrix::ToLiteral(const Shape& shape) const {
  Literal array(shape.WithType(ElementType::kC128));
  for (int64_t i = 0; i < std::ssize(data_); ++i) array.SetComplex(i, data_[i]);
  return ConvertArray(array, shape.type());
}

Matrix Matrix::Transpose(bool conjugate) const {
  Matrix result(columns_, rows_);
  for (int64_t i = 0; i < rows_; ++i) {
    for (int64_t j = 0; j < columns_; ++j) {
      result(j, i) = conjugate ? std::conj((*this)(i, j)) : (*this)(i, j);
    }
  }
  return result;
}

int64_t FactorCholesky(Matrix& a, bool lower) {
  // The upper factor is the transpose of the lower factor of the transpose.
  auto l = [&](int64_t i, int64_t j) -> Complex& { return lower ? a(i, j) : a(j, i); };
  for (int64_t j = 0; j < a.rows(); ++j) {
    for (int64_t i = j; i < a.rows(); ++i) {
      Complex rest = l(i, j);
      for (int64_t k = 0; k < j; ++k) rest -= Times(l(i, k), std::conj(l(j, k)));
      if (i == j && !(rest.real() > 0)) return j + 1;
      l(i, j) = i == j ? std::sqrt(rest.real()) : rest / l(j, j).real();
    }
  }
  return 0;
}

int64_t FactorLu(Matrix& a, Matrix& pivots) {
  int64_t info = 0;
  for (int64_t k = 0; k < pivots.rows(); ++k) {
    int64_t pivot = k;
    for (int64_t i = k + 1; i < a.rows(); ++i) {
      if (Magnitude(a(i, k)) > Magnitude(a(pivot, k))) pivot = i;
    }
    pivots(k) = static_cast<double>(pivot + 1);
    SwapRows(a, k, pivot);
    const bool singular = a(k, k) == 0.0;
    if (singular && info == 0) info = k + 1;
    for (int64_t i = k + 1; i < a.rows(); ++i) {
      if (!singular) a(i, k) = Over(a(i, k), a(k, k));
      SubtractRow(a, i, a(i, k), k, k + 1);
    }
  }
  return info;
}

Matrix SolveTriangular(const Matrix& a, const Matrix& b, TriangularForm form) {
  // x op(a) = b is op(a)^T x^T = b^T.
  const bool transpose = form.transpose == form.left;
  auto entry = [&](int64_t i, int64_t j) {
    const Complex value = transpose ? a(j, i) : a(i, j);
    return form.conjugate ? std::conj(value) : value;
  };
  Matrix x = form.left ? b : b.Transpose(false);
  auto row = [&](int64_t step) { return form.lower != transpose ? step : x.rows() - 1 - step; };
  for (int64_t step = 0; step < x.rows(); ++step) {
    const int64_t i = row(step);
    for (int64_t known = 0; known < step; ++known)
      SubtractRow(x, i, entry(i, row(known)), row(known));
    if (!form.unit_diagonal) DivideRow(x, i, entry(i, i));
  }
  return form.left ? x : x.Transpose(false);
}

int64_t SolveTridiagonal(Matrix& below, Matrix& diagonal, Matrix& above, Matrix& b) {
  // Swapping rows fills a second diagonal above; row i's entry of it is kept in below(i + 1).
  const int64_t n = diagonal.rows();
  for (int64_t i = 0; i + 1 < n; ++i) {
    const bool has_third = i + 2 < n;
    Complex pivot_row[] = {diagonal(i), above(i), 0};
    Complex next_row[] = {below(i + 1), diagonal(i + 1), has_third ? above(i + 1) : 0};
    if (Magnitude(pivot_row[0]) < Magnitude(next_row[0])) {
      std::swap(pivot_row, next_row);
      SwapRows(b, i, i + 1);
    }
    if (pivot_row[0] == 0.0) return i + 1;
    const Complex factor = Over(next_row[0], pivot_row[0]);
    diagonal(i) = pivot_row[0];
    above(i) = pivot_row[1];
    diagonal(i + 1) = next_row[1] - Times(factor, pivot_row[1]);
    if (has_third) {
      below(i + 1) = pivot_row[2];
      above(i + 1) = next_row[2] - Times(factor, pivot_row[2]);
    }
    SubtractRow(b, i + 1, factor, i);
  }
  if (n > 0 && diagonal(n - 1) == 0.0) return n;
  for (int64_t i = n - 1; i >= 0; --i) {
    if (i + 1 < n) SubtractRow(b, i, above(i), i + 1);
    if (i + 2 < n) SubtractRow(b, i, below(i + 1), i + 2);
    DivideRow(b, i, diagonal(i));
  }
  return 0;
}

Matrix FactorQr(Matrix& a) {
  Matrix tau(std::min(a.rows(), a.columns()), 1);
  for (int64_t k = 0; k < tau.rows(); ++k) {
    const Complex alpha = a(k, k);
    double below = 0;
    for (int64_t i = k + 1; i < a.rows(); ++i) below = Norm(below, a(i, k));
    if (below == 0 && alpha.imag() == 0) continue;
    const double beta = -std::copysign(Norm(below, alpha), alpha.real());
    tau(k) = (beta - alpha) / beta;
    for (int64_t i = k + 1; i < a.rows(); ++i) a(i, k) = Over(a(i, k), alpha - beta);
    a(k, k) = beta;
    Reflect(a, k, std::conj(tau(k)), a, k + 1);
  }
  return tau;
}

// A reflection leaves the columns before its own alone, so that a NaN in it does not reach them.
Matrix FormQ(const Matrix& reflectors, const Matrix& tau) {
  Matrix q(reflectors.rows(), reflectors.columns());
  for (int64_t k = q.columns() - 1; k >= 0; --k) {
    q(k, k) = 1;
    if (k < tau.rows()) Reflect(reflectors, k, tau(k), q, k);
  }
  return q;
}

Matrix MultiplyByQ(const Matrix& reflectors, const Matrix& tau, bool adjoint, Matrix c) {
  for (int64_t step = 0; step < tau.rows(); ++step) {
    const int64_t k = adjoint ? step : tau.rows() - 1 - step;
    Reflect(reflectors, k, adjoint ? std::conj(tau(k)) : tau(k), c, 0);
  }
  return c;
}

}  // namespace hlocc::eval
