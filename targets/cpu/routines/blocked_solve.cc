// Triangular solves. Right-hand sides are independent, so there is one step, in which each part
// takes some of them into the lanes of a buffer, solves there, and copies them out.
//
// One side would leave those lanes idle. The `narrow` routine has one in each part, and its vectors
// go down the columns of the triangle instead, as fast as memory can bring them.
//
// own: the buffer.
#include "targets/cpu/routines/panels.h"
#include "targets/cpu/routines/vectors.h"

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

// Calls `visit(i, load)` for each vector of [begin, end). `load` gives zeros past the end.
template <typename T, int kBytes>
HLOCC_INLINE void ForEachVector(int64_t begin, int64_t end, auto visit) {
  using N = Numbers<T, kBytes>;
  int64_t i = begin;
  for (; i + N::kCount <= end; i += N::kCount)
    visit(i, [](const T* from) { return Load<typename N::V>(from); });
  if (i < end) visit(i, [&](const T* from) { return N::LoadSome(from, N::Within(0, end - i)); });
}

// Takes the columns of A a few at a time. Their part of the triangle is solved in scalars. With
// the rest of them, it either subtracts the new unknowns from those to come, or, if A is
// transposed, first subtracts the old ones from the new.
template <typename T, int kBytes>
HLOCC_INLINE void SolveOneSide(const T* a, const T* b, T* result, const BlockedProblem& p,
                               char* own, int64_t side) {
  using N = Numbers<T, kBytes>;
  using V = N::V;
  constexpr int kColumns = kNarrowColumns / N::kParts;
  const bool left = p.side == 'L';
  const bool transposed = left != (p.trans == 'N');
  const bool lower = p.uplo == 'L';
  const bool conjugated = p.trans == 'C';
  const int64_t order = left ? p.m : p.n;
  const int64_t first = left ? side * p.m : side;
  const int64_t stride = left ? 1 : p.m;
  T* x = reinterpret_cast<T*>(own);
  // conj(A) x = b is A conj(x) = conj(b).
  for (int64_t i = 0; i < order; ++i) x[i] = Conj(b[first + i * stride], conjugated);
  Clear(x + order, N::kCount);
  const int64_t last = (order - 1) & -kColumns;
  for (int64_t done = 0; done <= last; done += kColumns) {
    const int64_t j = lower != transposed ? done : last - done;
    const int64_t count = Min<int64_t>(kColumns, order - j);
    const int64_t begin = lower ? j + count : 0;
    const int64_t end = lower ? order : j;
    // Past the end, the last column stands in.
    const T* columns[kColumns];
#pragma unroll
    for (int k = 0; k < kColumns; ++k) columns[k] = a + Min(j + k, order - 1) * order;
    if (transposed) {
      V sums[kColumns][2] = {};
      ForEachVector<T, kBytes>(begin, end, [&](int64_t i, auto load) {
        const V known = N::Conjugate(load(x + i));
#pragma unroll
        for (int k = 0; k < kColumns; ++k) N::AddProducts(sums[k], known, load(columns[k] + i));
      });
#pragma unroll
      for (int k = 0; k < kColumns; ++k) {
        if (k < count) x[j + k] = x[j + k] - N::TotalOfProducts(sums[k]);
      }
    }
    View<T> t = ByColumns(a, order).From(j, j).Transposed(transposed);
    View<T> y = ByColumns(x + j, 0);
    if (lower == transposed) {
      t = {&t(count - 1, count - 1), -t.row_step, -t.column_step};
      y = {&y(count - 1, 0), -1, 0};
    }
    for (int64_t k = 0; k < count; ++k) {
      T value = y(k, 0);
      for (int64_t i = 0; i < k; ++i) value = value - t(k, i) * y(i, 0);
      y(k, 0) = p.diag == 'U' ? value : Divide(value, t(k, k));
    }
    if (transposed) continue;
    T found[kColumns];
#pragma unroll
    for (int k = 0; k < kColumns; ++k) found[k] = k < count ? x[j + k] : T{};
    ForEachVector<T, kBytes>(begin, end, [&](int64_t i, auto load) {
      V sum = {};
#pragma unroll
      for (int k = 0; k < kColumns; ++k) {
        const V column = load(columns[k] + i);
        sum = N::SubtractTimes(sum, column, N::Turn(column), found[k]);
      }
      const V old = Load<V>(x + i);
      Store(x + i, N::Within(0, end - i) ? old + sum : old);
    });
  }
  for (int64_t i = 0; i < order; ++i) result[first + i * stride] = Conj(x[i], conjugated);
}

}  // namespace

#define HLOCC_SOLVE(prefix, T, bytes, name, function)                                \
  HLOCC_ROUTINE(void, prefix##name##bytes)                                           \
  (const T* a, const T* b, T* x, const BlockedProblem* p, char*, char* own, int64_t, \
   int64_t part) {                                                                   \
    function<T, bytes>(a, b, x, *p, own, part);                                      \
  }
#define HLOCC_SOLVES(prefix, T, bytes) \
  HLOCC_SOLVE(prefix, T, bytes, trsm, Trsm) HLOCC_SOLVE(prefix, T, bytes, narrow_trsm, SolveOneSide)
HLOCC_FOR_VERSIONS(HLOCC_SOLVES)

}  // namespace hlocc::routines
