// Householder reflectors, as LAPACK has them: H = I - tau v v^H, where v starts with a 1.
#pragma once

#include "targets/cpu/kernels/matrix_builder.h"

namespace hlocc::small_matrix {

// Its v is column `column` of `vectors`, from row `first` on, with the 1 in place.
struct Reflector {
  const Matrix& vectors;
  Lanes first;
  Lanes column;
  Number tau;

  Reflector Adjoint() const { return {vectors, first, column, Conj(tau)}; }
  // c = H c, in the columns from `first_column` on.
  void ApplyLeft(const Matrix& c, Term first_column) const;
  // c = c H, in the rows from `first_row` on.
  void ApplyRight(const Matrix& c, Term first_row) const;
};

// Replaces that part of a column by the reflector whose adjoint takes it to (beta, 0, ...), and
// returns the real beta too.
std::pair<Reflector, Lanes> MakeReflector(const Matrix& a, Lanes first, Lanes column);

}  // namespace hlocc::small_matrix
