// LU with partial pivoting, a block of columns at a time, with LAPACK's pivots and `info`.
//
// In step s, each part brings some of the columns on the right up to date with block s - 1. Part 0
// has those of block s, and factors them at once, so that this serial work runs beside the
// products. Step 0 copies the operand instead. The last also exchanges the rows of earlier blocks.
//
// shared: a buffer for the block that is being factored; then the panels of two blocks of L.
// own: a buffer for some columns of U, transposed.
#include "targets/cpu/routines/panels.h"

namespace hlocc::routines {
namespace {

// Exchanges rows [begin, end) with their pivots. Columns go a few at a time, so that more of their
// loads from all over memory are under way at once.
template <typename T>
[[gnu::noinline]] void ExchangeRows(T* a, int64_t pitch, int64_t columns, const int32_t* pivots,
                                    int64_t begin, int64_t end) {
  constexpr int kTogether = 4;
  for (int64_t j = 0; j < columns; j += kTogether) {
    // Past the end, the last column is exchanged again, from the same loads.
    T* column[kTogether];
#pragma unroll
    for (int k = 0; k < kTogether; ++k) column[k] = a + Min(j + k, columns - 1) * pitch;
    for (int64_t i = begin; i < end; ++i) {
      const int64_t pivot = pivots[i] - 1;
      if (pivot == i) continue;
      T upper[kTogether], lower[kTogether];
#pragma unroll
      for (int k = 0; k < kTogether; ++k) {
        upper[k] = column[k][i];
        lower[k] = column[k][pivot];
        __builtin_prefetch(column[k] + kTogether * pitch + pivot, 1);
      }
#pragma unroll
      for (int k = 0; k < kTogether; ++k) {
        column[k][i] = lower[k];
        column[k][pivot] = upper[k];
      }
    }
  }
}

// Crout's method, on a buffer with no more columns than rows and any other rows that belong below
// it. Only one narrow block of columns is kept up to date with each pivot.
template <typename T, int kBytes>
struct Crout {
  using P = Panels<T, kBytes>;

  // Eliminates column j - 1 from rows [top, bottom) of `a`, so that column j can be searched.
  HLOCC_INLINE void Advance(View<T> a, int64_t top, int64_t bottom, int64_t j) const {
    if (j == 0) return;
    const int64_t count = Min((j & -kNarrowColumns) + kNarrowColumns, columns) - j;
    if (Size(head(j - 1, j - 1)) != 0)
      P::DivideColumn(&a(0, j - 1), top, bottom, &head(j - 1, j - 1));
    if (j % kNarrowColumns == 0) {
      P::SubtractPacked(a.From(top, j), a.From(top, 0), head.From(0, j), bottom - top, count, j);
    } else {
      P::SubtractOuter(a.From(0, j), &a(0, j - 1), head.From(j - 1, j), top, bottom, count);
    }
  }

  // Exchanges row j with `row`, which has that number, and advances the buffer past it.
  HLOCC_INLINE void TakePivot(int64_t j, View<T> row, int64_t number) const {
    pivots[first + j] = static_cast<int32_t>(first + number + 1);
    for (int64_t k = 0; number != j && k < columns; ++k) Swap(head(j, k), row(0, k));
    if (Size(head(j, j)) == 0 && *info == 0) *info = static_cast<int32_t>(first + j + 1);
    if (const int64_t end = j + 1, begin = end - kNarrowColumns; end % kNarrowColumns == 0) {
      P::SubtractPacked(head.From(begin, end), head.From(begin, 0), head.From(0, end), end - begin,
                        columns - end, begin);
      for (int64_t i = begin; i < j; ++i)
        P::SubtractOuter(head.From(0, end), &head(0, i), head.From(i, end), i + 1, end,
                         columns - end);
    }
    Advance(head, j + 1, rows, j + 1);
  }

  View<T> head;  // The buffer.
  int64_t rows;
  int64_t columns;
  int64_t first;  // The row of the matrix in which it starts.
  int32_t* pivots;
  int32_t* info;
};

template <typename T, int kBytes>
[[gnu::noinline]] void FactorBlock(char* buffer, int64_t rows, int64_t columns, int64_t first,
                                   int32_t* pivots, int32_t* info) {
  const View<T> a = BufferAt<T>(buffer, rows);
  const Crout<T, kBytes> crout{a, rows, columns, first, pivots, info};
  for (int64_t j = 0; j < columns; ++j) {
    const int64_t best = Panels<T, kBytes>::FindPivot(&a(0, j), j, rows);
    crout.TakePivot(j, a.From(best, 0), best);
  }
}

template <typename T, int kBytes>
HLOCC_INLINE void Getrf(const T* operand, T* lu, int32_t* pivots, int32_t* info,
                        HLOCC_PART_PARAMETERS) {
  using P = Panels<T, kBytes>;
  const int64_t m = p->m;
  const int64_t order = Min(m, p->n);
  const View<T> a = ByColumns(lu, m);
  const int64_t done = Min(step * p->block, order);
  const auto [first, count] = ColumnsOfPart(*p, done, order, part);
  // That of a block's L which starts with this row of those below its diagonal.
  auto panel = [&](int64_t block, int64_t row) {
    T* panels = reinterpret_cast<T*>(shared + p->shared_offset + (block & 1) * p->panels_bytes);
    return ByColumns(panels + row * p->block, P::kRows);
  };
  if (step == 0 && part == 0) *info = 0;
  if (step == 0 && part > 0) {
    P::Copy(a.From(0, first), ByColumns(operand, m).From(0, first), m, count);
  } else if (step > 0 && count > 0) {
    const int64_t top = (step - 1) * p->block;
    const int64_t depth = done - top;
    const View<T> u = a.From(top, first);
    const View<T> sides = BufferAt<T>(own, count);
    ExchangeRows(&a(0, first), m, count, pivots, top, done);
    P::Pack(sides, u.Transposed(), count, depth);
    P::Solve(sides, a.From(top, top).Transposed(), count, depth, kUnitDiagonal);
    P::Copy(u.Transposed(), sides, count, depth);
    for (int64_t i = done; i < m; i += P::kRows) {
      P::SubtractPacked(a.From(i, first), panel(step - 1, i - done), u, Min(P::kRows, m - i), count,
                        depth);
    }
  }
  if (part == 0 && count > 0) {
    const View<T> buffer = BufferAt<T>(shared, m - done);
    P::Pack(buffer, ByColumns(step == 0 ? operand : lu, m).From(done, done), m - done, count);
    FactorBlock<T, kBytes>(shared, m - done, count, done, pivots, info);
    P::Copy(a.From(done, done), buffer, m - done, count);
    for (int64_t i = count; first + count < p->n && i < m - done; i += P::kRows)
      P::Pack(panel(step, i - count), buffer.From(i, 0), Min(P::kRows, m - done - i), count);
  }
  if (step < p->blocks) return;
  for (int64_t i = part; i + 1 < p->blocks; i += p->parts)
    ExchangeRows(&a(0, i * p->block), m, p->block, pivots, (i + 1) * p->block, order);
}

// A very tall matrix is one block, whose rows the parts share. The top ones go into a buffer, and
// leave chunks of whole vectors, which stay where they are. Each column takes two steps:
//
//   even  Parts advance their chunks, and each proposes a pivot. Step 0 copies the operand.
//   odd   Part 0 takes the best.
//
// shared: the buffer; then the row that each part proposes.
template <typename T, int kBytes>
HLOCC_INLINE void TallGetrf(const T* operand, T* lu, int32_t* pivots, int32_t* info,
                            const BlockedProblem& p, char* shared, int64_t step, int64_t part) {
  using P = Panels<T, kBytes>;
  const int64_t j = step >> 1;
  const int64_t top_rows = p.m - p.chunks * p.chunk;
  const View<T> a = ByColumns(lu, p.m);
  const View<T> head = BufferAt<T>(shared, top_rows);
  const Crout<T, kBytes> crout{head, top_rows, p.n, 0, pivots, info};
  auto* proposed = reinterpret_cast<int64_t*>(shared + p.shared_offset);
  if ((step & 1) == 1) {
    if (part > 0) return;
    int64_t best = P::FindPivot(&head(0, j), j, top_rows);
    View<T> row = head.From(best, 0);
    for (int64_t i = 0; i < p.chunks; ++i) {
      if (Size(a(proposed[i], j)) > Size(row(0, j))) row = a.From(best = proposed[i], 0);
    }
    return crout.TakePivot(j, row, best);
  }
  const int64_t top = top_rows + part * p.chunk;
  const View<T> chunk = a.From(top, 0);
  if (j == 0) P::Copy(chunk, ByColumns(operand, p.m).From(top, 0), p.chunk, p.n);
  if (j == 0 && part == 0) {
    *info = 0;
    P::Pack(head, ByColumns(operand, p.m), top_rows, p.n);
  }
  crout.Advance(chunk, 0, p.chunk, j);
  if (j == p.n) {
    if (part == 0) P::Copy(a, head, top_rows, p.n);
    return;
  }
  int64_t begin = 0;  // A NaN there would hide the rest.
  while (begin + 1 < p.chunk && __builtin_isnan(Size(chunk(begin, j)))) ++begin;
  proposed[part] = top + P::FindPivot(&chunk(0, j), begin, p.chunk);
}

}  // namespace

#define HLOCC_LU(prefix, T, bytes)                                                           \
  HLOCC_ROUTINE(void, prefix##getrf##bytes)                                                  \
  (const T* a, T* lu, int32_t* pivots, int32_t* info, HLOCC_PART_PARAMETERS) {               \
    Getrf<T, bytes>(a, lu, pivots, info, p, shared, own, step, part);                        \
  }                                                                                          \
  HLOCC_ROUTINE(void, prefix##tall_getrf##bytes)                                             \
  (const T* a, T* lu, int32_t* pivots, int32_t* info, const BlockedProblem* p, char* shared, \
   char*, int64_t step, int64_t part) {                                                      \
    TallGetrf<T, bytes>(a, lu, pivots, info, *p, shared, step, part);                        \
  }
HLOCC_FOR_VERSIONS(HLOCC_LU)

}  // namespace hlocc::routines
