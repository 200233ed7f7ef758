// Moves small matrices between the arrays of a batch, where each lies by columns after the one
// before, and the workspace, where they lie as their algorithm's vectors want them.
#pragma once

#include "targets/cpu/kernels/matrix_builder.h"

namespace hlocc::small_matrix {

// The problems of one group in an operand or a result.
struct Problems {
  llvm::Value* data;  // Of the first.
  int64_t count;      // If there are more lanes, the rest repeat the last.
};

// Room for matrices that an array holds by columns, or else `by_rows`.
Matrix NewLike(MatrixBuilder& code, int64_t rows, int64_t columns, ElementType type,
               bool by_rows = false);

// `a` is a list, or else comes from NewLike with the same `by_rows`.
void Read(const MatrixBuilder& code, const Matrix& a, Problems from, bool by_rows = false);
void Write(const MatrixBuilder& code, const Matrix& a, Problems to, bool by_rows = false);

// `count` rows of a View from (i, j) on, as a vector of `lanes` that ends in zeros.
Number ReadRun(const Matrix& view, Term i, Term j, int64_t count, int lanes);
void WriteRun(const Matrix& view, Term i, Term j, int64_t count, const Number& x);

}  // namespace hlocc::small_matrix
