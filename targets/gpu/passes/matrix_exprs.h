// HLO on a batch of matrices of one type, as LAPACK sees them: [batch, columns, rows].
#pragma once

#include <string_view>

#include "passes/common/expansion.h"

namespace hlocc {

inline constexpr int64_t kColumnDim = 1;
inline constexpr int64_t kRowDim = 2;

inline int64_t Rows(Expr a) { return a->dims()[kRowDim]; }
inline int64_t Columns(Expr a) { return a->dims()[kColumnDim]; }

// op(a) x = b, or x op(a) = b. An op is LAPACK's letter: N, T or C.
struct SolveForm {
  bool left;
  bool lower;
  bool unit_diagonal = false;
  char op = 'N';
};

// A position along a dimension is an s32 scalar.
class MatrixExprs {
 public:
  explicit MatrixExprs(Builder& b) : b_(b) {}

  Expr Int(int64_t value) const { return {b_, b_.SplatInt(Shape(ElementType::kS32), value)}; }
  Expr Zeros(ElementType type, Dims sizes) const;
  Expr Nan(ElementType type) const;
  // The position of each element of an array like this.
  Expr Places(Expr like, int64_t dim) const;
  // Compares the row of each entry with its column.
  Expr Entries(Expr like, Direction direction) const;

  Expr Part(Expr a, int64_t dim, int64_t begin, int64_t end) const;
  Expr Join(Expr first, Expr second, int64_t dim) const;
  // Grown with zeros, or cut, to that size.
  Expr Resize(Expr a, int64_t dim, int64_t size) const;
  Expr Resize(Expr a, const Dims& sizes) const;
  // A square one, grown by a corner of the identity.
  Expr Extend(Expr a, int64_t order) const;

  Expr Window(Expr a, int64_t dim, Expr begin, int64_t size) const;
  Expr WithWindow(Expr a, int64_t dim, Expr begin, Expr window) const;
  // Its elements move towards the start or the end of the dimension, and zeros follow them.
  Expr ShiftUp(Expr a, int64_t dim, Expr distance) const;
  Expr ShiftDown(Expr a, int64_t dim, Expr distance) const;

  Expr Conjugate(Expr z) const;
  Expr Adjoint(Expr a) const;
  Expr Multiply(Expr a, char op_a, Expr b, char op_b) const;
  Expr Solve(const SolveForm& form, Expr a, Expr b) const;  // As one triangular-solve.
  // A routine whose first result is like its operand.
  Exprs Call(std::string_view routine, Expr a, std::vector<Shape> others,
             std::vector<Attribute> attributes = {}) const;

  // The order in which getrf's pivots leave that many rows, and the rows of `a` in such an order.
  Expr Permutation(Expr pivots, int64_t rows) const;
  Expr Permute(Expr a, Expr order) const;

 private:
  Expr MultiplyComplex(Expr a, char op_a, Expr b, char op_b) const;
  Operands Starts(Expr a, int64_t dim, Expr begin) const;
  Expr Pad(Expr a, int64_t dim, int64_t before, int64_t after) const;

  Builder& b_;
};

}  // namespace hlocc
