// The textbook factorizations, on one matrix of complex doubles. They follow LAPACK's conventions
// for pivots, reflectors and `info`, which is 0 or else the number of the step that failed.
#pragma once

#include <vector>

#include "lib/eval/scalar.h"

namespace hlocc::eval {

class Matrix {
 public:
  Matrix(int64_t rows, int64_t columns) : rows_(rows), columns_(columns), data_(rows * columns) {}
  // A vector is a matrix of one column.
  explicit Matrix(const Literal& array);
  Literal ToLiteral(const Shape& shape) const;

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  Complex& operator()(int64_t i, int64_t j = 0) { return data_[i * columns_ + j]; }
  Complex operator()(int64_t i, int64_t j = 0) const { return data_[i * columns_ + j]; }

  Matrix Transpose(bool conjugate) const;

 private:
  int64_t rows_;
  int64_t columns_;
  std::vector<Complex> data_;
};

// Overwrites one triangle with its Cholesky factor, and neither reads nor writes the other.
int64_t FactorCholesky(Matrix& a, bool lower);

// Overwrites `a` with L and U. Row i was swapped with row pivots(i) - 1.
int64_t FactorLu(Matrix& a, Matrix& pivots);

struct TriangularForm {
  bool left;
  bool lower;
  bool unit_diagonal;
  bool transpose;
  bool conjugate;
};

// The x with op(a) x = b, or x op(a) = b.
Matrix SolveTriangular(const Matrix& a, const Matrix& b, TriangularForm form);

// Overwrites `b` with the solution. Row i of the system is below(i), diagonal(i), above(i).
int64_t SolveTridiagonal(Matrix& below, Matrix& diagonal, Matrix& above, Matrix& b);

// Overwrites `a` with R and, below it, the reflectors I - tau v v^H whose product is Q. Returns
// tau.
Matrix FactorQr(Matrix& a);
// The first columns of Q, as many as `reflectors` has.
Matrix FormQ(const Matrix& reflectors, const Matrix& tau);

// Q c or Q^H c.
Matrix MultiplyByQ(const Matrix& reflectors, const Matrix& tau, bool adjoint, Matrix c);

}  // namespace hlocc::eval
