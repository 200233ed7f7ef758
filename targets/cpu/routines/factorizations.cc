// The built-in linear algebra, with LAPACK's conventions for results, pivots and `info`.
//
// Every algorithm is written in its left-looking form, in which nearly all the work is one product
// of a matrix and a vector, so there is one kernel to make fast and little code to generate. Views
// with two strides let one algorithm serve both triangles and both sides.
#include "targets/cpu/routines/matrix_problem.h"
#include "targets/cpu/routines/numbers.h"

namespace hlocc::routines {
namespace {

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
HLOCC_INLINE View<T> ByColumns(const T* data, int64_t rows) {
  return {const_cast<T*>(data), 1, rows};
}

enum Conjugate : int { kNeither, kMatrix, kVector };

// y -= A x on `kCount` vectors of rows, which stay in registers.
template <int kCount, typename T>
HLOCC_INLINE void SubtractColumns(T* y, const T* a, int64_t column_step, const T* x, int64_t x_step,
                                  int64_t columns) {
  using V = VectorOf<T, kCount * kLanes<T>>;
  V sum = Load<V>(y);
  for (int64_t j = 0; j < columns; ++j) sum -= Load<V>(a + j * column_step) * x[j * x_step];
  Store(y, sum);
}

// A longer sum, as down the columns of a tall matrix, is taken by halves so that it does not drift.
constexpr int64_t kMaxTermsInOrder = 1024;

template <typename T>
[[gnu::noinline]] T NegatedLongProduct(const T* row, int64_t step, const T* x, int64_t x_step,
                                       int64_t count, Conjugate conjugate);

// sum - row x.
template <typename T>
HLOCC_INLINE T SubtractRow(T sum, const T* row, int64_t step, const T* x, int64_t x_step,
                           int64_t count, Conjugate conjugate) {
  if (count > kMaxTermsInOrder) {
    return sum + NegatedLongProduct(row, step, x, x_step, count, conjugate);
  }
  int64_t j = 0;
  if constexpr (!kIsComplex<T>) {
    if (step == 1 && x_step == 1 && count >= 2 * kLanes<T>) {
      using V = VectorOf<T, 2 * kLanes<T>>;
      V products = {};
      for (; j + 2 * kLanes<T> <= count; j += 2 * kLanes<T>) {
        products += Load<V>(row + j) * Load<V>(x + j);
      }
      const Vector<T> folded = products.lo + products.hi;
      const auto half = folded.lo + folded.hi;
#pragma unroll
      for (int lane = 0; lane < kLanes<T> / 2; ++lane) sum -= half[lane];
    }
  }
  for (; j < count; ++j) {
    sum =
        sum - Conj(row[j * step], conjugate == kMatrix) * Conj(x[j * x_step], conjugate == kVector);
  }
  return sum;
}

template <typename T>
T NegatedLongProduct(const T* row, int64_t step, const T* x, int64_t x_step, int64_t count,
                     Conjugate conjugate) {
  const int64_t half = (count / 2 + kMaxTermsInOrder - 1) / kMaxTermsInOrder * kMaxTermsInOrder;
  return SubtractRow(T{}, row, step, x, x_step, half, conjugate) +
         SubtractRow(T{}, row + half * step, step, x + half * x_step, x_step, count - half,
                     conjugate);
}

template <typename T>
[[gnu::noinline]] void SubtractProduct(T* y, int64_t y_step, const T* a, int64_t row_step,
                                       int64_t column_step, const T* x, int64_t x_step,
                                       int64_t rows, int64_t columns, Conjugate conjugate) {
  if (columns <= 0) return;
  int64_t i = 0;
  if constexpr (!kIsComplex<T>) {
    if (row_step == 1 && y_step == 1) {
      for (; i + 4 * kLanes<T> <= rows; i += 4 * kLanes<T>) {
        SubtractColumns<4>(y + i, a + i, column_step, x, x_step, columns);
      }
      for (; i + kLanes<T> <= rows; i += kLanes<T>) {
        SubtractColumns<1>(y + i, a + i, column_step, x, x_step, columns);
      }
    }
  }
  for (; i < rows; ++i) {
    y[i * y_step] =
        SubtractRow(y[i * y_step], a + i * row_step, column_step, x, x_step, columns, conjugate);
  }
}

// The vectors are the first columns of their views.
template <typename T>
HLOCC_INLINE void SubtractProduct(View<T> y, View<T> a, View<T> x, int64_t rows, int64_t columns,
                                  Conjugate conjugate = kNeither) {
  SubtractProduct(y.data, y.row_step, a.data, a.row_step, a.column_step, x.data, x.row_step, rows,
                  columns, conjugate);
}

// A triangular matrix to solve with. Step s of a substitution finds unknown Unknown(s).
template <typename T>
struct Triangle {
  View<T> a;
  int64_t order;
  bool is_lower;
  bool has_unit_diagonal;
  bool is_conjugated;

  // The lowest of the unknowns of steps [begin, end).
  HLOCC_INLINE int64_t First(int64_t begin, int64_t end) const {
    return is_lower ? begin : order - end;
  }
  HLOCC_INLINE int64_t Unknown(int64_t step) const { return First(step, step + 1); }
  HLOCC_INLINE void DivideByDiagonal(int64_t i, T& x) const {
    if (!has_unit_diagonal) x = Divide(x, Conj(a(i, i), is_conjugated));
  }
};

// Solves for one column, a block of unknowns at a time.
template <typename T>
HLOCC_INLINE void SolveColumn(const Triangle<T>& t, View<T> x) {
  constexpr int64_t kBlock = 32;
  const Conjugate conjugate = t.is_conjugated ? kMatrix : kNeither;
  for (int64_t begin = 0; begin < t.order; begin += kBlock) {
    const int64_t end = Min(begin + kBlock, t.order);
    const int64_t block = t.First(begin, end);
    const int64_t known = t.First(0, begin);
    SubtractProduct(x.From(block, 0), t.a.From(block, known), x.From(known, 0), end - begin, begin,
                    conjugate);
    for (int64_t step = begin; step < end; ++step) {
      const int64_t i = t.Unknown(step);
      const int64_t rest = t.First(step + 1, end);
      t.DivideByDiagonal(i, x(i, 0));
      SubtractProduct(x.From(rest, 0), t.a.From(rest, i), x.From(i, 0), end - step - 1, 1,
                      conjugate);
    }
  }
}

template <typename T>
HLOCC_INLINE void Trsm(const T* a, const T* b, T* result, const MatrixProblem& p) {
  Copy(result, b, p.m * p.n);
  // X A = B is the transpose of A' X' = B'.
  const bool right = p.side == 'R';
  const bool transposed = right != (p.trans != 'N');
  const int64_t order = right ? p.n : p.m;
  const int64_t columns = right ? p.m : p.n;
  const Triangle<T> t = {ByColumns(a, order).Transposed(transposed), order,
                         transposed != (p.uplo == 'L'), p.diag == 'U', p.trans == 'C'};
  const View<T> x = ByColumns(result, p.m).Transposed(right);
  if (!right || columns == 1) {
    for (int64_t j = 0; j < columns; ++j) SolveColumn(t, x.From(0, j));
    return;
  }
  // The rows of x are contiguous, so all columns advance together.
  for (int64_t step = 0; step < order; ++step) {
    const int64_t i = t.Unknown(step);
    const int64_t known = t.First(0, step);
    SubtractProduct(x.From(i, 0).Transposed(), x.From(known, 0).Transposed(),
                    t.a.From(i, known).Transposed(), columns, step,
                    t.is_conjugated ? kVector : kNeither);
    for (int64_t j = 0; j < columns; ++j) t.DivideByDiagonal(i, x(i, j));
  }
}

// The other triangle keeps the operand's values.
template <typename T>
HLOCC_INLINE int32_t Potrf(const T* a, T* factor, const MatrixProblem& p) {
  const int64_t n = p.n;
  Copy(factor, a, n * n);
  const View<T> l = ByColumns(factor, n).Transposed(p.uplo == 'U');
  for (int64_t j = 0; j < n; ++j) {
    SubtractProduct(l.From(j, j), l.From(j, 0), l.From(j, 0).Transposed(), n - j, j, kVector);
    const RealOf<T> square = Re(l(j, j));
    if (!(square > 0)) return j + 1;
    const RealOf<T> root = __builtin_elementwise_sqrt(square);
    l(j, j) = Number<T>(root);
    for (int64_t i = j + 1; i < n; ++i) l(i, j) = DivideByReal(l(i, j), root);
  }
  return 0;
}

// HLO's op: the other triangle is zero, and a matrix that is not positive definite gives NaN.
template <typename T>
HLOCC_INLINE void Cholesky(const T* a, T* factor, const MatrixProblem& p) {
  const bool failed = Potrf(a, factor, p) != 0;
  for (int64_t i = 0; failed && i < p.n * p.n; ++i) {
    factor[i] = Number<T>(__builtin_nanf(""), __builtin_nanf(""));
  }
  if (failed) return;
  const View<T> l = ByColumns(factor, p.n).Transposed(p.uplo == 'U');
  for (int64_t j = 1; j < p.n; ++j) {
    for (int64_t i = 0; i < j; ++i) l(i, j) = T{};
  }
}

template <typename T>
HLOCC_INLINE int32_t Getrf(const T* operand, T* lu, int32_t* pivots, const MatrixProblem& p) {
  const int64_t m = p.m, n = p.n;
  Copy(lu, operand, m * n);
  const View<T> a = ByColumns(lu, m);
  int32_t info = 0;
  for (int64_t j = 0; j < n; ++j) {
    SolveColumn(Triangle<T>{a, Min(j, m), true, true, false}, a.From(0, j));
    if (j >= m) continue;
    SubtractProduct(a.From(j, j), a.From(j, 0), a.From(0, j), m - j, j);
    int64_t best = j;
    for (int64_t i = j + 1; i < m; ++i) {
      if (Size(a(i, j)) > Size(a(best, j))) best = i;
    }
    pivots[j] = best + 1;
    const T pivot = a(best, j);
    if (Size(pivot) == 0) {
      if (info == 0) info = j + 1;
      continue;
    }
    for (int64_t k = 0; k < n; ++k) Swap(a(j, k), a(best, k));
    for (int64_t i = j + 1; i < m; ++i) a(i, j) = Divide(a(i, j), pivot);
  }
  return info;
}

// Elimination with row exchanges, which leave a second superdiagonal in `lower`. Element i of
// `lower` and of `upper` lies beside diagonal[i], in its column and its row.
template <typename T>
HLOCC_INLINE int32_t Gtsv(T* lower, T* diagonal, T* upper, View<T> b, int64_t m, int64_t n) {
  for (int64_t i = 0; i + 1 < m; ++i) {
    const bool exchange = Size(diagonal[i]) < Size(lower[i]);
    if (!exchange && Size(diagonal[i]) == 0) return i + 1;
    T below = lower[i];
    T second = {};
    if (exchange) {
      Swap(diagonal[i], below);
      Swap(upper[i], diagonal[i + 1]);
      if (i + 2 < m) Swap(second, upper[i + 1]);
    }
    const T factor = Divide(below, diagonal[i]);
    diagonal[i + 1] = diagonal[i + 1] - factor * upper[i];
    if (i + 2 < m) {
      if (exchange) upper[i + 1] = -(factor * second);
      lower[i] = second;
    }
    for (int64_t j = 0; j < n; ++j) {
      if (exchange) Swap(b(i, j), b(i + 1, j));
      b(i + 1, j) = b(i + 1, j) - factor * b(i, j);
    }
  }
  if (m > 0 && Size(diagonal[m - 1]) == 0) return m;
  for (int64_t j = 0; j < n; ++j) {
    for (int64_t i = m - 1; i >= 0; --i) {
      T x = b(i, j);
      if (i + 1 < m) x = x - upper[i] * b(i + 1, j);
      if (i + 2 < m) x = x - lower[i] * b(i + 2, j);
      b(i, j) = Divide(x, diagonal[i]);
    }
  }
  return 0;
}

// C = (I - tau v v^H) C, where v is 1 followed by v[1] to v[rows - 1], conjugated if asked.
template <typename T>
HLOCC_INLINE void Reflect(const T* v, bool conjugated, T tau, View<T> c, int64_t rows,
                          int64_t columns) {
  if (Size(tau) == 0) return;
  const View<T> tail = ByColumns(v + 1, 1);
  for (int64_t j = 0; j < columns; ++j) {
    T weight = -c(0, j);
    SubtractProduct(ByColumns(&weight, 1), tail, c.From(1, j), 1, rows - 1,
                    conjugated ? kNeither : kMatrix);
    weight = -(weight * tau);
    c(0, j) = c(0, j) - weight;
    SubtractProduct(c.From(1, j), tail, ByColumns(&weight, 1), rows - 1, 1,
                    conjugated ? kMatrix : kNeither);
  }
}

// Replaces x by the reflector whose adjoint takes it to (beta, 0, ...), with a real beta in place
// of the leading 1. Returns tau.
template <typename T>
HLOCC_INLINE T MakeReflector(T* x, int64_t count) {
  using R = RealOf<T>;
  R scale = Size(Im(x[0]));
  bool is_needed = scale != 0;
  for (int64_t i = 1; i < count; ++i) {
    is_needed |= Size(x[i]) != 0;
    scale = Max(scale, Size(x[i]));
  }
  if (!is_needed) return T{};
  // A NaN or an infinity reaches the norm through the sum, so the scale must be finite.
  constexpr R kLargest = sizeof(R) == 4 ? __FLT_MAX__ : __DBL_MAX__;
  scale = Min(Max(scale, Size(x[0])), kLargest);
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    const T scaled = DivideByReal(x[i], scale);
    sum += Re(scaled * Conj(scaled));
  }
  const R norm = scale * static_cast<R>(__builtin_elementwise_sqrt(sum));
  const T beta = Number<T>(-__builtin_elementwise_copysign(norm, Re(x[0])));
  const T lead = x[0] - beta;
  for (int64_t i = 1; i < count; ++i) x[i] = Divide(x[i], lead);
  x[0] = beta;
  return DivideByReal(-lead, Re(beta));
}

template <typename T>
HLOCC_INLINE void Geqrf(const T* operand, T* result, T* tau, const MatrixProblem& p) {
  const int64_t m = p.m, n = p.n;
  Copy(result, operand, m * n);
  const View<T> a = ByColumns(result, m);
  for (int64_t j = 0; j < Min(m, n); ++j) {
    tau[j] = MakeReflector(&a(j, j), m - j);
    Reflect(&a(j, j), false, Conj(tau[j]), a.From(j, j + 1), m - j, n - j - 1);
  }
}

template <typename T>
HLOCC_INLINE void Orgqr(const T* reflectors, const T* tau, T* result, const MatrixProblem& p) {
  const int64_t m = p.m, n = p.n;
  const View<T> q = ByColumns(result, m);
  __builtin_memset(result, 0, m * n * sizeof(T));
  for (int64_t j = n - 1; j >= 0; --j) {
    q(j, j) = Number<T>(1);
    if (j < p.reflectors)
      Reflect(reflectors + j * m + j, false, tau[j], q.From(j, j), m - j, n - j);
  }
}

template <typename T>
HLOCC_INLINE void Ormqr(const T* reflectors, const T* tau, const T* operand, T* result,
                        const MatrixProblem& p) {
  Copy(result, operand, p.m * p.n);
  const bool right = p.side == 'R';
  const bool adjoint = p.trans != 'N';
  const int64_t order = right ? p.n : p.m;
  const View<T> c = ByColumns(result, p.m).Transposed(right);
  for (int64_t step = 0; step < p.reflectors; ++step) {
    const int64_t j = right != adjoint ? step : p.reflectors - 1 - step;
    Reflect(reflectors + j * order + j, right, Conj(tau[j], adjoint), c.From(j, 0), order - j,
            right ? p.m : p.n);
  }
}

}  // namespace

// There are n pivots, counted from zero. One that is out of range exchanges nothing.
HLOCC_ROUTINE(void, pivots_to_permutation)
(const int32_t* pivots, int32_t* order, const MatrixProblem* p, char*) {
  for (int32_t i = 0; i < p->m; ++i) order[i] = i;
  for (int64_t i = 0; i < p->n; ++i) {
    if (pivots[i] < 0 || pivots[i] >= p->m) continue;
    const int32_t displaced = order[i];
    order[i] = order[pivots[i]];
    order[pivots[i]] = displaced;
  }
}

#define HLOCC_FACTORIZATIONS(prefix, T)                                                            \
  HLOCC_ROUTINE(void, prefix##potrf)                                                               \
  (const T* a, T* factor, int32_t* info, const MatrixProblem* p, char*) {                          \
    *info = Potrf(a, factor, *p);                                                                  \
  }                                                                                                \
  HLOCC_ROUTINE(void, prefix##cholesky)(const T* a, T* factor, const MatrixProblem* p, char*) {    \
    Cholesky(a, factor, *p);                                                                       \
  }                                                                                                \
  HLOCC_ROUTINE(void, prefix##getrf)                                                               \
  (const T* a, T* lu, int32_t* pivots, int32_t* info, const MatrixProblem* p, char*) {             \
    *info = Getrf(a, lu, pivots, *p);                                                              \
  }                                                                                                \
  HLOCC_ROUTINE(void, prefix##trsm)(const T* a, const T* b, T* x, const MatrixProblem* p, char*) { \
    Trsm(a, b, x, *p);                                                                             \
  }                                                                                                \
  HLOCC_ROUTINE(void, prefix##gtsv)                                                                \
  (const T* dl, const T* d, const T* du, const T* b, T* lower, T* diagonal, T* upper, T* x,        \
   int32_t* info, const MatrixProblem* p, char*) {                                                 \
    Copy(lower, dl, p->m);                                                                         \
    Copy(diagonal, d, p->m);                                                                       \
    Copy(upper, du, p->m);                                                                         \
    Copy(x, b, p->m * p->n);                                                                       \
    *info = Gtsv(lower + 1, diagonal, upper, ByColumns(x, p->m), p->m, p->n);                      \
  }                                                                                                \
  HLOCC_ROUTINE(void, prefix##geqrf)                                                               \
  (const T* a, T* reflectors, T* tau, const MatrixProblem* p, char*) {                             \
    Geqrf(a, reflectors, tau, *p);                                                                 \
  }                                                                                                \
  HLOCC_ROUTINE(void, prefix##orgqr)                                                               \
  (const T* reflectors, const T* tau, T* q, const MatrixProblem* p, char*) {                       \
    Orgqr(reflectors, tau, q, *p);                                                                 \
  }                                                                                                \
  HLOCC_ROUTINE(void, prefix##ormqr)                                                               \
  (const T* reflectors, const T* tau, const T* c, T* product, const MatrixProblem* p, char*) {     \
    Ormqr(reflectors, tau, c, product, *p);                                                        \
  }
HLOCC_FOR_LAPACK_TYPES(HLOCC_FACTORIZATIONS)

}  // namespace hlocc::routines
