#include "targets/cpu/routines/panels.h"

#include "targets/cpu/routines/vectors.h"

namespace hlocc::routines {
namespace {

HLOCC_INLINE int Sign(Flags flags, Flags conjugate) { return (flags & conjugate) != 0 ? -1 : 1; }

// The sums of A B for kVectors of rows. A complex column of B counts as two real ones, its real and
// its imaginary parts, so the loop is the same for all types.
template <typename T, int kBytes, int kVectors>
struct Tile {
  using N = Numbers<T, kBytes>;
  using R = N::R;
  using V = N::V;
  // With the vectors of A and a number of B, they fill 28 of 32 registers or all of 16.
  static constexpr int kRealColumns = kBytes == 64 ? 8 : 4;
  static constexpr int kColumns = kRealColumns / N::kParts;

  // `b` has a pointer for each column, and `depth` is not zero.
  HLOCC_INLINE void Multiply(const T* a, int64_t a_step, const R* const* b, int64_t b_step,
                             int64_t depth, Flags flags) {
    V parts[kRealColumns][kVectors] = {};
    int64_t at = 0;
    do {
      V rows[kVectors];
#pragma unroll
      for (int i = 0; i < kVectors; ++i) rows[i] = Load<V>(a + i * N::kCount);
#pragma unroll
      for (int j = 0; j < kRealColumns; ++j) {
        const V factor = b[j / N::kParts][at + j % N::kParts];
#pragma unroll
        for (int i = 0; i < kVectors; ++i) parts[j][i] = MultiplyAdd(rows[i], factor, parts[j][i]);
      }
      a += a_step;
      at += b_step * N::kParts;
    } while (--depth != 0);
    const R a_sign = Sign(flags, kConjugateA);
    const R b_sign = Sign(flags, kConjugateB);
#pragma unroll
    for (int j = 0; j < kColumns; ++j) {
#pragma unroll
      for (int i = 0; i < kVectors; ++i) {
        if constexpr (kIsComplex<T>) {
          sums[j][i] =
              MultiplyAdd(parts[2 * j][i], N::Pairs(1, a_sign),
                          N::SwapParts(parts[2 * j + 1][i]) * N::Pairs(-a_sign * b_sign, b_sign));
        } else {
          sums[j][i] = parts[j][i];
        }
      }
    }
  }

  // To c, or from it if kSubtract.
  template <bool kSubtract>
  HLOCC_INLINE void Write(T* c, int64_t c_step) const {
#pragma unroll
    for (int j = 0; j < kColumns; ++j, c += c_step) {
#pragma unroll
      for (int i = 0; i < kVectors; ++i) {
        T* to = c + i * N::kCount;
        Store(to, kSubtract ? Load<V>(to) - sums[j][i] : sums[j][i]);
      }
    }
  }

  V sums[kColumns][kVectors];
};

// Exchanges the rows and the columns of a square, by exchanging ever smaller blocks.
template <typename T, int kSide, int kBlock = kSide / 2>
HLOCC_INLINE void Transpose(typename Numbers<T, kSide * sizeof(T)>::V* rows) {
  using N = Numbers<T, kSide * sizeof(T)>;
  if constexpr (kBlock > 0) {
    constexpr int kRun = kBlock * N::kParts;
#pragma unroll
    for (int i = 0; i < kSide; ++i) {
      if ((i & kBlock) != 0) continue;
      const auto a = rows[i], b = rows[i + kBlock];
      rows[i] = N::Shuffle(a, b, [](int l) { return (l & kRun) != 0 ? l - kRun + N::kReals : l; });
      rows[i + kBlock] =
          N::Shuffle(a, b, [](int l) { return (l & kRun) != 0 ? l + N::kReals : l + kRun; });
    }
    Transpose<T, kSide, kBlock / 2>(rows);
  }
}

// to(i, j) = from(j, i), where both are by columns. The last square overlaps the one before it.
template <typename T, int kBytes>
[[gnu::noinline]] void CopyTransposed(T* to, int64_t to_step, const T* from, int64_t from_step,
                                      int64_t rows, int64_t columns) {
  constexpr int kSide = kBytes / sizeof(T) < 8 ? kBytes / sizeof(T) : 8;
  using V = Numbers<T, kSide * sizeof(T)>::V;
  if (rows < kSide || columns < kSide) {
    for (int64_t j = 0; j < columns; ++j, to += to_step, ++from) {
      const T* source = from;
      for (int64_t i = 0; i < rows; ++i, source += from_step) to[i] = *source;
    }
    return;
  }
  for (int64_t i = 0; i < rows; i += kSide) {
    const int64_t row = Min(i, rows - kSide);
    for (int64_t j = 0; j < columns; j += kSide) {
      const int64_t column = Min(j, columns - kSide);
      V square[kSide];
      const T* source = from + row * from_step + column;
#pragma unroll
      for (int k = 0; k < kSide; ++k, source += from_step) square[k] = Load<V>(source);
      Transpose<T, kSide>(square);
      T* target = to + column * to_step + row;
#pragma unroll
      for (int k = 0; k < kSide; ++k, target += to_step) Store(target, square[k]);
    }
  }
}

}  // namespace

#define HLOCC_PANELS(result)        \
  template <typename T, int kBytes> \
  [[gnu::noinline]] result Panels<T, kBytes>

HLOCC_PANELS(void)::Copy(T* to, int64_t to_row, int64_t to_column, const T* from, int64_t from_row,
                         int64_t from_column, int64_t rows, int64_t columns) {
  using N = Numbers<T, kBytes>;
  if (to == from) return;
  if (to_row != 1) {
    Swap(to_row, to_column);
    Swap(from_row, from_column);
    Swap(rows, columns);
  }
  if (from_row != 1) return CopyTransposed<T, kBytes>(to, to_column, from, from_row, rows, columns);
  const int64_t whole = rows & -kLanes;
  const auto rest = N::Within(0, rows - whole);
  for (int64_t j = 0; j < columns; ++j, to += to_column, from += from_column) {
    for (int64_t i = 0; i < whole; i += kLanes) Store(to + i, Load<typename N::V>(from + i));
    if (whole < rows) N::StoreSome(to + whole, N::LoadSome(from + whole, rest), rest);
  }
}

HLOCC_PANELS(void)::Pack(T* to, int64_t to_column, const T* from, int64_t from_row,
                         int64_t from_column, int64_t rows, int64_t columns) {
  if (const int64_t whole = rows & -kLanes; whole < rows) {
    for (int64_t j = 0; j < columns; ++j)
      Store(to + j * to_column + whole, typename Numbers<T, kBytes>::V{});
  }
  Copy(to, 1, to_column, from, from_row, from_column, rows, columns);
}

HLOCC_PANELS(void)::SubtractPacked(T* c, int64_t c_column, const T* a, int64_t a_column, const T* b,
                                   int64_t b_row, int64_t b_column, int64_t rows, int64_t columns,
                                   int64_t depth, Flags flags, int64_t diagonal) {
  using N = Numbers<T, kBytes>;
  using V = N::V;
  constexpr int64_t kColumns = Tile<T, kBytes, 1>::kColumns;
  constexpr int64_t kMinDepthToPrefetch = 32;
  if (depth == 0) return;
  for (int64_t j = 0; j < columns; j += kColumns) {
    const int64_t width = Min(kColumns, columns - j);
    // Past the end, the last column is multiplied again.
    const typename N::R* factors[kColumns];
    const T* column = b + j * b_column;
#pragma unroll
    for (int k = 0; k < kColumns; ++k) {
      factors[k] = reinterpret_cast<const N::R*>(column);
      column += k + 1 < width ? b_column : 0;
    }
    // Column k of the tile has the rows [low + k, high + k).
    const int64_t low = (flags & kOnlyLower) != 0 ? diagonal + j : -kColumns;
    const int64_t high = (flags & kOnlyUpper) != 0 ? diagonal + j + 1 : rows;
    const int64_t end = Min(rows, high + width - 1);
    for (int64_t i = Max<int64_t>(low, 0) & -kLanes, height; i < end; i += height) {
      T* corner = c + j * c_column + i;
      alignas(kBytes) T edge[kColumns][kRows];
      auto run = [&]<int kVectors>() __attribute__((always_inline)) {
        height = kVectors * kLanes;
        Tile<T, kBytes, kVectors> tile;
        tile.Multiply(a + i, a_column, factors, b_row, depth, flags);
        const bool is_whole =
            width == kColumns && low + kColumns - 1 <= i && i + height <= Min(rows, high);
        is_whole ? tile.template Write<true>(corner, c_column)
                 : tile.template Write<false>(edge[0], kRows);
        return is_whole;
      };
      if (depth >= kMinDepthToPrefetch) {
        const T* line = corner;
        for (int k = 0; k < kColumns; ++k, line += c_column) {
#pragma unroll
          for (int at = 0; at <= kTileVectors * kBytes; at += kWidestVectorBytes)
            __builtin_prefetch(reinterpret_cast<const char*>(line) + at, 1);
        }
      }
      if (end - i > kRows - kLanes ? run.template operator()<kTileVectors>()
                                   : run.template operator()<1>()) {
        continue;
      }
      for (int64_t k = 0; k < width; ++k, corner += c_column) {
        const int64_t begin = Max<int64_t>(low + k - i, 0);
        const int64_t stop = Min(Min(rows, high + k) - i, height);
        for (int64_t at = begin & -kLanes; at < stop; at += kLanes) {
          const auto wanted = N::Within(begin - at, stop - at);
          N::StoreSome(corner + at, N::LoadSome(corner + at, wanted) - Load<V>(&edge[k][at]),
                       wanted);
        }
      }
    }
  }
}

HLOCC_PANELS(void)::Subtract(T* c, int64_t c_row, int64_t c_column, const T* a, int64_t a_row,
                             int64_t a_column, const T* b, int64_t b_row, int64_t b_column,
                             int64_t rows, int64_t columns, int64_t depth, Flags flags,
                             char* room) {
  if (c_row != 1) {  // C' -= B' A'
    Swap(c_row, c_column);
    Swap(a, b);
    Swap(a_row, b_column);
    Swap(a_column, b_row);
    Swap(rows, columns);
    flags = (flags & kConjugateA) * kConjugateB | (flags & kConjugateB) / kConjugateB;
  }
  if (columns == 0) return;
  T* panel = reinterpret_cast<T*>(room);
  for (int64_t k = 0; k < depth; k += kPackedDepth) {
    const int64_t steps = Min(kPackedDepth, depth - k);
    for (int64_t i = 0; i < rows; i += kRows) {
      const int64_t height = Min(kRows, rows - i);
      Pack(panel, kRows, a + i * a_row + k * a_column, a_row, a_column, height, steps);
      SubtractPacked(c + i, c_column, panel, kRows, b + k * b_row, b_row, b_column, height, columns,
                     steps, flags, 0);
    }
  }
}

// The unknowns are found a tile's columns at a time. What the known ones add to them is a product,
// taken a block of the depth at a time so that this much of X stays in the cache.
HLOCC_PANELS(void)::Solve(T* x, int64_t x_column, const T* u, int64_t u_row, int64_t u_column,
                          int64_t rows, int64_t order, Flags flags) {
  using N = Numbers<T, kBytes>;
  using V = N::V;
  constexpr int64_t kColumns = Tile<T, kBytes, 1>::kColumns;
  constexpr int64_t kDepth = 128;
  const typename N::R sign = Sign(flags, kConjugateB);
  const bool divides = (flags & kUnitDiagonal) == 0;
  rows = (rows + kLanes - 1) & -kLanes;
  for (int64_t known = 0; known < order; known += kDepth) {
    for (int64_t j = known; j < order; j += kColumns) {
      const bool is_solved = j - known < kDepth;
      const int64_t width = is_solved ? Min(kColumns, order - j) : order - j;
      SubtractPacked(x + j * x_column, x_column, x + known * x_column, x_column,
                     u + known * u_row + j * u_column, u_row, u_column, rows, width, j - known,
                     flags, 0);
      if (!is_solved) break;
      // A copy of the corner, whose addresses then need no registers.
      T corner[kColumns][kColumns];
      Divisor<T> divisors[kColumns];
      for (int64_t k = 0; k < width; ++k) {
        const T* column = u + j * u_row + (j + k) * u_column;
        for (int64_t i = 0; i < k; ++i, column += u_row) corner[k][i] = *column;
        divisors[k] = Divisor<T>(Conj(*column, sign < 0));
      }
      for (int64_t i = 0; i < rows; i += kLanes) {
        V found[kColumns], turned[kColumns];
        T* at = x + j * x_column + i;
#pragma unroll
        for (int k = 0; k < kColumns; ++k, at += x_column) {
          if (k >= width) break;
          V value = Load<V>(at);
#pragma unroll
          for (int l = 0; l < k; ++l)
            value = N::SubtractTimes(value, found[l], turned[l], corner[k][l]);
          if (divides) value = N::Divide(value, divisors[k]);
          Store(at, value);
          found[k] = value;
          turned[k] = N::Turn(value, sign);
        }
      }
    }
  }
}

HLOCC_PANELS(int64_t)::FindPivot(const T* x, int64_t begin, int64_t end) {
  using N = Numbers<T, kBytes>;
  using V = N::V;
  if (__builtin_isnan(Size(x[begin]))) return begin;
  auto sizes = [&](int64_t i) {
    V size = __builtin_elementwise_abs(Load<V>(x + i));
    if constexpr (kIsComplex<T>) size += N::SwapParts(size);
    return size;
  };
  // The padding is zero or a NaN, so it never comes first.
  const int64_t first = begin & -kLanes;
  V largest = N::Within(begin - first, kLanes) ? sizes(first) : V(-1);
  largest = largest >= 0 ? largest : V(-1);
  auto rows = N::Rows(first), best = rows;
  for (int64_t i = first + kLanes; i < end; i += kLanes) {
    const V size = sizes(i);
    rows += kLanes;
    best = size > largest ? rows : best;
    largest = size > largest ? size : largest;
  }
  // Such floats are in the order of their bits.
  const auto bits = __builtin_bit_cast(typename N::Indices, largest);
  return __builtin_reduce_min(bits == __builtin_reduce_max(bits) ? best
                                                                 : typename N::Indices(INT32_MAX));
}

HLOCC_PANELS(void)::DivideColumn(T* x, int64_t begin, int64_t end, const T* divisor) {
  using N = Numbers<T, kBytes>;
  const Divisor<T> by(*divisor);
  int64_t i = begin & -kLanes;
  for (auto wanted = N::Within(begin - i, kLanes); i < end; i += kLanes, wanted = -1) {
    const auto old = Load<typename N::V>(x + i);
    Store(x + i, wanted ? N::Divide(old, by) : old);
  }
}

HLOCC_PANELS(void)::SubtractOuter(T* c, int64_t c_column, const T* x, const T* y, int64_t y_column,
                                  int64_t begin, int64_t end, int64_t columns, Flags flags) {
  using N = Numbers<T, kBytes>;
  using V = N::V;
  if (columns <= 0) return;
  const int64_t slope = (flags & kOnlyLower) != 0;
  const int64_t last_begin = begin + slope * (columns - 1);
  for (int64_t i = begin & -kLanes; i < end; i += kLanes) {
    const V rows = Load<V>(x + i);
    const V turned = N::Turn(rows, Sign(flags, kConjugateB));
    const T* factor = y;
    T* at = c + i;
    int64_t left = columns;
    if (last_begin <= i && i + kLanes <= end) {
      for (; left > 0; --left, at += c_column, factor += y_column)
        Store(at, N::SubtractTimes(Load<V>(at), rows, turned, *factor));
      continue;
    }
    for (int64_t first = begin - i; left > 0;
         --left, at += c_column, factor += y_column, first += slope) {
      const V old = Load<V>(at);
      Store(at, N::Within(first, end - i) ? N::SubtractTimes(old, rows, turned, *factor) : old);
    }
  }
}

// A long sum is taken in runs, whose totals are added up by Kahan's method.
HLOCC_PANELS(void)::Dot(T* products, const T* x, const T* c, int64_t c_step, int64_t begin,
                        int64_t end, int64_t columns) {
  using N = Numbers<T, kBytes>;
  using V = N::V;
  constexpr int kTogether = 4;
  constexpr int64_t kRun = 256 * kLanes;
  for (int64_t j = 0; j < columns; j += kTogether) {
    const T* column[kTogether];
#pragma unroll
    for (int k = 0; k < kTogether; ++k) column[k] = c + Min(j + k, columns - 1) * c_step;
    T totals[kTogether] = {}, errors[kTogether] = {};
    for (int64_t i = begin & -kLanes; i < end;) {
      V sums[kTogether][2] = {};
      for (const int64_t stop = Min(i + kRun, end); i < stop; i += kLanes) {
        const V rows = Load<V>(x + i);
#pragma unroll
        for (int k = 0; k < kTogether; ++k) N::AddProducts(sums[k], rows, Load<V>(column[k] + i));
      }
#pragma unroll
      for (int k = 0; k < kTogether; ++k) {
        const T term = N::TotalOfProducts(sums[k]) - errors[k];
        const T total = totals[k] + term;
        errors[k] = total - totals[k] - term;
        totals[k] = total;
      }
    }
#pragma unroll
    for (int k = 0; k < kTogether; ++k) products[j + k] = totals[k];
  }
}

#define HLOCC_INSTANTIATE(prefix, T, bytes) template class Panels<T, bytes>;
HLOCC_FOR_VERSIONS(HLOCC_INSTANTIATE)

}  // namespace hlocc::routines
