// What the blocked routines are made of: a matrix product, a triangular solve, copies, and a few
// operations on columns. Each serves one type and one width of vector.
//
// The product has the design of the generated one (product_plan.h): a tile of sums in registers,
// whole vectors from a panel of one operand, and the other broadcast from where it lies. But its
// sizes are arguments, so one copy serves every step of every factorization in a program.
//
// A *buffer* is a matrix whose columns are padded to whole vectors. Only buffers are read by whole
// vectors; any other matrix is touched nowhere past its ends.
#pragma once

#include "targets/cpu/routines/blocked_problem.h"
#include "targets/cpu/routines/numbers.h"

namespace hlocc::routines {

// A matrix with two strides, so that one algorithm serves both triangles and both sides.
template <typename T>
struct View {
  T* data;
  int64_t row_step;
  int64_t column_step;

  HLOCC_INLINE T& operator()(int64_t i, int64_t j) const {
    return data[i * row_step + j * column_step];
  }
  HLOCC_INLINE View From(int64_t i, int64_t j) const {
    return {&(*this)(i, j), row_step, column_step};
  }
  HLOCC_INLINE View Transposed(bool wanted = true) const {
    return wanted ? View{data, column_step, row_step} : *this;
  }
};

template <typename T>
HLOCC_INLINE View<T> ByColumns(const T* data, int64_t pitch) {
  return {const_cast<T*>(data), 1, pitch};
}

template <typename T>
HLOCC_INLINE View<T> BufferAt(char* memory, int64_t rows) {
  return ByColumns(reinterpret_cast<T*>(memory), Pitch(rows, sizeof(T)));
}

struct Span {
  int64_t first;
  int64_t count;
};

// Of the columns from `done` on, part 0 has the next block, which ends by `order`. The other parts
// share what follows, and the last of them may have none.
HLOCC_INLINE Span ColumnsOfPart(const BlockedProblem& p, int64_t done, int64_t order,
                                int64_t part) {
  const int64_t next = Min(done + p.block, order);
  if (part == 0) return {done, next - done};
  const int64_t first = Min(next + (part - 1) * p.grain, p.n);
  return {first, Min(p.grain, p.n - first)};
}

// Options of an operation, to be joined with `|`.
using Flags = int32_t;
inline constexpr Flags kConjugateA = 1;
inline constexpr Flags kConjugateB = 2;
inline constexpr Flags kUnitDiagonal = 4;
inline constexpr Flags kOnlyLower = 8;  // Of the result.
inline constexpr Flags kOnlyUpper = 16;

template <typename T, int kBytes>
class Panels {
 public:
  static constexpr int64_t kLanes = kBytes / sizeof(T);
  static constexpr int64_t kRows = kTileVectors * kLanes;  // Of a panel.

  // In all of these, a view that is written or loaded by vectors has a row step of 1.

  // Each of the views may have its rows or its columns contiguous. They may be the same.
  HLOCC_INLINE static void Copy(View<T> to, View<T> from, int64_t rows, int64_t columns) {
    Copy(to.data, to.row_step, to.column_step, from.data, from.row_step, from.column_step, rows,
         columns);
  }

  // The same into a buffer, whose padding becomes zero.
  HLOCC_INLINE static void Pack(View<T> buffer, View<T> from, int64_t rows, int64_t columns) {
    Pack(buffer.data, buffer.column_step, from.data, from.row_step, from.column_step, rows,
         columns);
  }

  // C -= A B, where A is a buffer. With kOnlyLower or kOnlyUpper, the first column of C meets the
  // diagonal in row `diagonal`.
  HLOCC_INLINE static void SubtractPacked(View<T> c, View<T> a, View<T> b, int64_t rows,
                                          int64_t columns, int64_t depth, Flags flags = 0,
                                          int64_t diagonal = 0) {
    SubtractPacked(c.data, c.column_step, a.data, a.column_step, b.data, b.row_step, b.column_step,
                   rows, columns, depth, flags, diagonal);
  }

  // C -= A B for any views. `room` has kPanelBytes for each of kPackedDepth steps.
  HLOCC_INLINE static void Subtract(View<T> c, View<T> a, View<T> b, int64_t rows, int64_t columns,
                                    int64_t depth, Flags flags, char* room) {
    Subtract(c.data, c.row_step, c.column_step, a.data, a.row_step, a.column_step, b.data,
             b.row_step, b.column_step, rows, columns, depth, flags, room);
  }

  // X = X U^-1, for a buffer X and an upper triangle U, which is B to the flags. Each lane has a
  // system of its own. Steps may be negative, which makes the substitution go backward.
  HLOCC_INLINE static void Solve(View<T> x, View<T> u, int64_t rows, int64_t order, Flags flags) {
    Solve(x.data, x.column_step, u.data, u.row_step, u.column_step, rows, order, flags);
  }

  // The rest work on rows [begin, end) of columns of a buffer.

  // The first row of the largest |re| + |im|. A NaN counts only in row `begin`.
  static int64_t FindPivot(const T* x, int64_t begin, int64_t end);
  static void DivideColumn(T* x, int64_t begin, int64_t end, const T* divisor);

  // C -= x y, for the first row of y, which is B to the flags. With kOnlyLower, each column begins
  // one row further down.
  HLOCC_INLINE static void SubtractOuter(View<T> c, const T* x, View<T> y, int64_t begin,
                                         int64_t end, int64_t columns, Flags flags = 0) {
    SubtractOuter(c.data, c.column_step, x, y.data, y.column_step, begin, end, columns, flags);
  }

  // products = x^H C, with room for a multiple of four. It reads whole vectors, so x must be zero
  // in the rest of them.
  static void Dot(T* products, const T* x, const T* c, int64_t c_step, int64_t begin, int64_t end,
                  int64_t columns);

 private:
  // No view is passed on: it would be a pointer in memory (routine.h).
  static void Copy(T* to, int64_t to_row, int64_t to_column, const T* from, int64_t from_row,
                   int64_t from_column, int64_t rows, int64_t columns);
  static void Pack(T* to, int64_t to_column, const T* from, int64_t from_row, int64_t from_column,
                   int64_t rows, int64_t columns);
  static void SubtractPacked(T* c, int64_t c_column, const T* a, int64_t a_column, const T* b,
                             int64_t b_row, int64_t b_column, int64_t rows, int64_t columns,
                             int64_t depth, Flags flags, int64_t diagonal);
  static void Subtract(T* c, int64_t c_row, int64_t c_column, const T* a, int64_t a_row,
                       int64_t a_column, const T* b, int64_t b_row, int64_t b_column, int64_t rows,
                       int64_t columns, int64_t depth, Flags flags, char* room);
  static void Solve(T* x, int64_t x_column, const T* u, int64_t u_row, int64_t u_column,
                    int64_t rows, int64_t order, Flags flags);
  static void SubtractOuter(T* c, int64_t c_column, const T* x, const T* y, int64_t y_column,
                            int64_t begin, int64_t end, int64_t columns, Flags flags);
};

// Runs `X(prefix, type, bytes)` for each version of a routine.
#define HLOCC_FOR_VERSIONS(X)            \
  HLOCC_FOR_WIDTHS(X, s, float)          \
  HLOCC_FOR_WIDTHS(X, d, double)         \
  HLOCC_FOR_WIDTHS(X, c, Complex<float>) \
  HLOCC_FOR_WIDTHS(X, z, Complex<double>)

// The last parameters of a blocked routine.
#define HLOCC_PART_PARAMETERS \
  const BlockedProblem *p, char *shared, char *own, int64_t step, int64_t part

}  // namespace hlocc::routines
