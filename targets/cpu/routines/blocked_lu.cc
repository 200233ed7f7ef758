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

// Factors a buffer that has no more columns than rows, by Crout's method. It starts in row `first`
// of the matrix.
template <typename T, int kBytes>
[[gnu::noinline]] void FactorBlock(char* buffer, int64_t rows, int64_t columns, int64_t first,
                                   int32_t* pivots, int32_t* info) {
  using P = Panels<T, kBytes>;
  const View<T> a = BufferAt<T>(buffer, rows);
  for (int64_t begin = 0; begin < columns; begin += kNarrowColumns) {
    const int64_t end = Min(begin + kNarrowColumns, columns);
    P::SubtractPacked(a.From(begin, begin), a.From(begin, 0), a.From(0, begin), rows - begin,
                      end - begin, begin);
    for (int64_t j = begin; j < end; ++j) {
      const int64_t best = P::FindPivot(&a(0, j), j, rows);
      pivots[first + j] = static_cast<int32_t>(first + best + 1);
      T* row = &a(j, 0);
      for (int64_t k = best == j ? 0 : columns; k > 0; --k, row += a.column_step)
        Swap(row[0], row[best - j]);
      if (Size(a(j, j)) != 0) {
        P::DivideColumn(&a(0, j), j + 1, rows, &a(j, j));
      } else if (*info == 0) {
        *info = static_cast<int32_t>(first + j + 1);
      }
      P::SubtractOuter(a.From(0, j + 1), &a(0, j), a.From(j, j + 1), j + 1, rows, end - j - 1);
    }
    P::SubtractPacked(a.From(begin, end), a.From(begin, 0), a.From(0, end), end - begin,
                      columns - end, begin);
    for (int64_t j = begin; j + 1 < end; ++j)
      P::SubtractOuter(a.From(0, end), &a(0, j), a.From(j, end), j + 1, end, columns - end);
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

}  // namespace

#define HLOCC_LU(prefix, T, bytes)                                             \
  HLOCC_ROUTINE(void, prefix##getrf##bytes)                                    \
  (const T* a, T* lu, int32_t* pivots, int32_t* info, HLOCC_PART_PARAMETERS) { \
    Getrf<T, bytes>(a, lu, pivots, info, p, shared, own, step, part);          \
  }
HLOCC_FOR_VERSIONS(HLOCC_LU)

}  // namespace hlocc::routines
