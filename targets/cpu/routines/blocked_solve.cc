// Triangular solves. Right-hand sides are independent, so there is one step, in which each part
// takes some of them into the lanes of a buffer, solves there, and copies them out.
//
// own: that buffer.
#include "targets/cpu/routines/panels.h"

namespace hlocc::routines {
namespace {

template <typename T, int kBytes>
HLOCC_INLINE void Trsm(const T* a, const T* b, T* result, const BlockedProblem& p, char* own,
                       int64_t part) {
  using P = Panels<T, kBytes>;
  // A X = B is the transpose of X' A' = B'.
  const bool left = p.side == 'L';
  const bool transposed = left == (p.trans == 'N');
  const int64_t order = left ? p.m : p.n;
  const int64_t first = part * p.grain;
  const int64_t count = Min(p.grain, (left ? p.n : p.m) - first);
  const View<T> buffer = BufferAt<T>(own, p.grain);
  P::Pack(buffer, ByColumns(b, p.m).Transposed(left).From(first, 0), count, order);
  View<T> x = buffer;
  View<T> u = ByColumns(a, order).Transposed(transposed);
  if (transposed != (p.uplo == 'L')) {  // A lower triangle is an upper one from its far corner.
    x = {&x(0, order - 1), 1, -x.column_step};
    u = {&u(order - 1, order - 1), -u.row_step, -u.column_step};
  }
  P::Solve(x, u, count, order,
           (p.trans == 'C' ? kConjugateB : 0) | (p.diag == 'U' ? kUnitDiagonal : 0));
  P::Copy(ByColumns(result, p.m).Transposed(left).From(first, 0), buffer, count, order);
}

}  // namespace

#define HLOCC_SOLVE(prefix, T, bytes)                                                \
  HLOCC_ROUTINE(void, prefix##trsm##bytes)                                           \
  (const T* a, const T* b, T* x, const BlockedProblem* p, char*, char* own, int64_t, \
   int64_t part) {                                                                   \
    Trsm<T, bytes>(a, b, x, *p, own, part);                                          \
  }
HLOCC_FOR_VERSIONS(HLOCC_SOLVE)

}  // namespace hlocc::routines
