// The built-in linear algebra that has no use for blocks: tridiagonal systems, and pivots.
#include "targets/cpu/routines/panels.h"

namespace hlocc::routines {
namespace {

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

#define HLOCC_GTSV(prefix, T)                                                               \
  HLOCC_ROUTINE(void, prefix##gtsv)                                                         \
  (const T* dl, const T* d, const T* du, const T* b, T* lower, T* diagonal, T* upper, T* x, \
   int32_t* info, const MatrixProblem* p, char*) {                                          \
    Copy(lower, dl, p->m);                                                                  \
    Copy(diagonal, d, p->m);                                                                \
    Copy(upper, du, p->m);                                                                  \
    Copy(x, b, p->m * p->n);                                                                \
    *info = Gtsv(lower + 1, diagonal, upper, ByColumns(x, p->m), p->m, p->n);               \
  }
HLOCC_FOR_LAPACK_TYPES(HLOCC_GTSV)

}  // namespace hlocc::routines
