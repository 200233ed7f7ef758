// The implicit QR iteration, which takes a real tridiagonal or bidiagonal matrix to a diagonal one.
#pragma once

#include "targets/cpu/kernels/matrix_builder.h"

namespace hlocc::small_matrix {

// The iteration squares entries without care. So a matrix is first scaled until its largest entry
// is about 2^WorkingExponent, which leaves as much room below that as overflow allows.
inline int WorkingExponent(const MatrixBuilder& code) { return code.is_single() ? 50 : 480; }

struct Band {
  Matrix diagonal;
  // Entry k lies between diagonal entries k - 1 and k. There is a zero at each end.
  Matrix beside;
  Lanes norm;  // The largest entry of the matrix that it came from.
  // The rotations on each side are applied to the columns of these, if they are wanted.
  std::optional<Matrix> left;
  std::optional<Matrix> right;
};

// These return the mask of the lanes that did not converge. A NaN counts as converged.
Lanes DiagonalizeSymmetric(const MatrixBuilder& code, const Band& band);  // It has no `left`.
Lanes DiagonalizeBidiagonal(const MatrixBuilder& code, const Band& band);

}  // namespace hlocc::small_matrix
