// The steps of a Fourier transform of several lines at once, one in each lane.
//
// With vectors across the lines, a butterfly of any radix and stride is the scalar one, and no lane
// affects another. The lines are transposed into a work array of such points, transformed in place
// by decimation in frequency, and transposed back through a table that undoes the digit reversal.
// Columns are already side by side, and only have their real and imaginary parts separated.
#include "targets/cpu/routines/vectors.h"

namespace hlocc::routines {
namespace {

// Processors shuffle quickest within pieces of 16 bytes, so lines are moved a piece at a time.
template <typename R>
constexpr int kPieceLanes = 16 / sizeof(R);

// The lanes of a and b in turn, from the low half of each piece or from the high one.
template <int kHalf, typename R, int kLanes>
HLOCC_INLINE VectorOf<R, kLanes> Interleave(VectorOf<R, kLanes> a, VectorOf<R, kLanes> b) {
  return Numbers<R, sizeof a>::Shuffle(a, b, [](int i) {
    constexpr int kPiece = kPieceLanes<R>;
    return (i & -kPiece) + kHalf * kPiece / 2 + i % kPiece / 2 + i % 2 * kLanes;
  });
}

// The reverse of that: in each piece, the even lanes of a and then of b, or the odd ones.
template <int kParity, typename R, int kLanes>
HLOCC_INLINE VectorOf<R, kLanes> Separate(VectorOf<R, kLanes> a, VectorOf<R, kLanes> b) {
  return Numbers<R, sizeof a>::Shuffle(a, b, [](int i) {
    constexpr int kPiece = kPieceLanes<R>;
    return (i & -kPiece) + 2 * i % kPiece + kParity + 2 * i / kPiece % 2 * kLanes;
  });
}

// Transposes the square of lanes that the first pieces of some vectors form, that of their second
// pieces, and so on.
template <typename R, int kLanes>
HLOCC_INLINE void TransposeInPieces(VectorOf<R, kLanes>* v) {
  constexpr int kSide = kPieceLanes<R>;
#pragma unroll
  for (int round = 1; round < kSide; round *= 2) {
    VectorOf<R, kLanes> old[kSide];
#pragma unroll
    for (int j = 0; j < kSide; ++j) old[j] = v[j];
#pragma unroll
    for (int j = 0; j < kSide / 2; ++j) {
      v[2 * j] = Interleave<0>(old[j], old[j + kSide / 2]);
      v[2 * j + 1] = Interleave<1>(old[j], old[j + kSide / 2]);
    }
  }
}

// Transposes the square of pieces that v[0], v[kPieceLanes], ... form, which have four each.
template <typename R, int kLanes>
HLOCC_INLINE void TransposePieces(VectorOf<R, kLanes>* v) {
  using N = Numbers<R, 64>;
  constexpr int kPiece = kPieceLanes<R>;
  constexpr auto kEven = [](int i) { return i + (i & -kPiece); };
  constexpr auto kOdd = [](int i) { return i + (i & -kPiece) + kPiece; };
#pragma unroll
  for (int round = 0; round < 2; ++round) {
    const auto a = v[0], b = v[kPiece], c = v[2 * kPiece], d = v[3 * kPiece];
    v[0] = N::Shuffle(a, b, kEven);
    v[kPiece] = N::Shuffle(c, d, kEven);
    v[2 * kPiece] = N::Shuffle(a, b, kOdd);
    v[3 * kPiece] = N::Shuffle(c, d, kOdd);
  }
}

template <typename R, int kBytes>
struct Fft {
  static constexpr int kLanes = kBytes / sizeof(R);
  using V = VectorOf<R, kLanes>;
  using Point = Complex<V>;
  using Piece = VectorOf<R, kPieceLanes<R>>;

  // Two pieces are joined as they are loaded. Four would take too many loads and stores, so the
  // other versions transpose a square of whole vectors.
  static constexpr bool kJoinsPieces = kBytes == 32;
  static constexpr int kPiece = kPieceLanes<R>;
  static constexpr int kSide = kJoinsPieces ? kPiece : kLanes;
  static constexpr int kStep = kSide / 2;  // In points.

  HLOCC_INLINE static void Transpose(V (&v)[kSide]) {
#pragma unroll
    for (int j = 0; j < kSide; j += kPiece) TransposeInPieces(v + j);
    if constexpr (kSide > kPiece) {
#pragma unroll
      for (int j = 0; j < kPiece; ++j) TransposePieces(v + j);
    }
  }

  // Calls `move(i, at)` for each step along the lines, where `at(j)` is point i of line j. Lanes
  // beyond the last line repeat it. A line is at least one step long.
  HLOCC_INLINE static void ForEachStep(auto* lines, int64_t last_line, int64_t count, auto move) {
    __builtin_assume(count > 0);
    for (int64_t next = 0; next < count; next += kStep) {
      const int64_t i = Min(next, count - kStep);
      // Registers hold the offsets of eight lines. More are counted off, as they are asked for.
      int64_t offset = i - count;
      move(i, [&](int64_t j) {
        return lines + (kLanes <= 8 ? Min(j, last_line) * count + i
                                    : Min(offset += count, last_line * count + i));
      });
    }
  }

  HLOCC_INLINE static void LoadLines(const Complex<R>* lines, int64_t last_line, int64_t count,
                                     Point* work) {
    ForEachStep(lines, last_line, count, [&](int64_t i, auto at) {
      V v[kSide];
#pragma unroll
      for (int j = 0; j < kSide; ++j) {
        if constexpr (kJoinsPieces) {
          v[j].lo = Load<Piece>(at(j));
          v[j].hi = Load<Piece>(at(j + kPiece));
        } else {
          v[j] = Load<V>(at(j));
        }
      }
      Transpose(v);
#pragma unroll
      for (int j = 0; j < kStep; ++j) work[i + j] = {v[2 * j], v[2 * j + 1]};
    });
  }

  // Element i of each line is the point at positions[i], scaled.
  HLOCC_INLINE static void StoreLines(Complex<R>* lines, int64_t last_line, int64_t count,
                                      const Point* work, const uint32_t* positions, R scale) {
    ForEachStep(lines, last_line, count, [&](int64_t i, auto at) {
      V v[kSide];
#pragma unroll
      for (int j = 0; j < kStep; ++j) {
        v[2 * j] = work[positions[i + j]].re * scale;
        v[2 * j + 1] = work[positions[i + j]].im * scale;
      }
      Transpose(v);
#pragma unroll
      for (int j = 0; j < kSide; ++j) {
        if constexpr (kJoinsPieces) {
          Store<Piece>(at(j), v[j].lo);
          Store<Piece>(at(j + kPiece), v[j].hi);
        } else {
          Store(at(j), v[j]);
        }
      }
    });
  }

  HLOCC_INLINE static void PrefetchNextGroup(const Complex<R>* row) {
#pragma unroll
    for (int i = 0; i < kLanes; i += 64 / sizeof *row) __builtin_prefetch(row + kLanes + i, 0, 2);
  }

  HLOCC_INLINE static void LoadColumns(const Complex<R>* row, int64_t stride, int64_t count,
                                       Point* work) {
    __builtin_assume(count > 0);
    for (int64_t i = 0; i < count; ++i, row += stride) {
      PrefetchNextGroup(row);
      const V a = Load<V>(row), b = Load<V>(row + kLanes / 2);
      work[i] = {Separate<0>(a, b), Separate<1>(a, b)};
    }
  }

  HLOCC_INLINE static void StoreColumns(Complex<R>* row, int64_t stride, int64_t count,
                                        const Point* work, const uint32_t* positions, R scale) {
    __builtin_assume(count > 0);
    for (int64_t i = 0; i < count; ++i, row += stride) {
      PrefetchNextGroup(row);
      const V re = work[positions[i]].re * scale, im = work[positions[i]].im * scale;
      Store(row, Interleave<0>(re, im));
      Store(row + kLanes / 2, Interleave<1>(re, im));
    }
  }

  HLOCC_INLINE static Point Times(Point x, const Complex<R>& w) {
    return {MultiplyAdd(x.re, V(w.re), -(x.im * w.im)), MultiplyAdd(x.re, V(w.im), x.im * w.re)};
  }

  HLOCC_INLINE static void AddAndSubtract(Point* x, Point a, Point b) {
    x[0] = a + b;
    x[1] = a - b;
  }

  // The transform of the four points x[0], x[part], ....
  HLOCC_INLINE static void Butterfly(const Point* x, int64_t part, Point (&y)[4]) {
    const Point even_sum = x[0] + x[2 * part], even = x[0] - x[2 * part];
    const Point odd_sum = x[part] + x[3 * part], odd = x[part] - x[3 * part];
    y[0] = even_sum + odd_sum;
    y[1] = {even.re + odd.im, even.im - odd.re};
    y[2] = even_sum - odd_sum;
    y[3] = {even.re - odd.im, even.im + odd.re};
  }

  // The passes split each transform of `radix * part` points among the `count` at `x` into `radix`
  // transforms of `part` points. roots[step] is the first root of unity of order `radix * part`.

  // The last pass of an even length, in which `part` is 1 and so are the roots. A radix of 8 stands
  // for a 4 and a 2.
  template <int kRadix>
  HLOCC_INLINE static void LastPass(Point* x, int64_t count) {
    const Point* end = x + count;
    do {
      Point y[4];
      if constexpr (kRadix == 2) {
        AddAndSubtract(x, x[0], x[1]);
      } else if constexpr (kRadix == 4) {
        Butterfly(x, 1, y);
#pragma unroll
        for (int s = 0; s < 4; ++s) x[s] = y[s];
      } else {
        constexpr R kHalfRoot = 0.70710678118654752440;
        Point z[4];
        Butterfly(x, 2, y);
        Butterfly(x + 1, 2, z);
        AddAndSubtract(x, y[0], z[0]);
        AddAndSubtract(x + 2, y[1],
                       {(z[1].im + z[1].re) * kHalfRoot, (z[1].im - z[1].re) * kHalfRoot});
        AddAndSubtract(x + 4, y[2], {z[2].im, -z[2].re});
        AddAndSubtract(x + 6, y[3],
                       {(z[3].im - z[3].re) * kHalfRoot, (z[3].im + z[3].re) * -kHalfRoot});
      }
    } while ((x += kRadix) != end);
  }

  HLOCC_INLINE static void Radix4(Point* __restrict x, int64_t count, int64_t part,
                                  const Complex<R>* __restrict roots, int64_t step) {
    const Point* end = x + count;
    do {
      const Point* part_end = x + part;
      int64_t root = 0;
      do {
        Point y[4];
        Butterfly(x, part, y);
        x[0] = y[0];
#pragma unroll
        for (int s = 1; s < 4; ++s) x[s * part] = Times(y[s], roots[s * root]);
        root += step;
      } while (++x != part_end);
    } while ((x += 3 * part) != end);
  }

  // Inputs r and radix - r meet conjugate roots, so their sum and difference each need only a real
  // factor, and outputs s and radix - s share the products. `pairs` has room for `radix` points.
  // The loops of a radix that is a constant are unrolled.
  template <int kUnrolled = 1>
  HLOCC_INLINE static void OddRadix(Point* __restrict work, int64_t count, int64_t part,
                                    const Complex<R>* __restrict roots, int64_t step, int64_t radix,
                                    Point* __restrict pairs) {
    __builtin_assume(count > 0 && part > 0 && radix > 2);
    for (int64_t block = 0; block < count; block += radix * part) {
      for (int64_t j = 0; j < part; ++j) {
        Point* x = work + block + j;
        const Point first = x[0];
        Point total = first;
#pragma unroll kUnrolled
        for (int64_t r = 1; 2 * r < radix; ++r) {
          pairs[2 * r - 1] = x[r * part] + x[(radix - r) * part];
          pairs[2 * r] = x[r * part] - x[(radix - r) * part];
          total = total + pairs[2 * r - 1];
        }
        x[0] = total;
#pragma unroll kUnrolled
        for (int64_t s = 1; 2 * s < radix; ++s) {
          Point even = first, odd = {};
#pragma unroll kUnrolled
          for (int64_t r = 1, power = s; 2 * r < radix; ++r) {
            const V cosine = roots[power * part * step].re, sine = roots[power * part * step].im;
            const Point sum = pairs[2 * r - 1], difference = pairs[2 * r];
            even = {MultiplyAdd(sum.re, cosine, even.re), MultiplyAdd(sum.im, cosine, even.im)};
            odd = {MultiplyAdd(-difference.im, sine, odd.re),
                   MultiplyAdd(difference.re, sine, odd.im)};
            power += power + s < radix ? s : s - radix;
          }
          x[s * part] = Times(even + odd, roots[j * s * step]);
          x[(radix - s) * part] = Times(even - odd, roots[j * (radix - s) * step]);
        }
      }
    }
  }

  template <int kRadix>
  HLOCC_INLINE static void Pass(Point* work, int64_t count, int64_t part, const Complex<R>* roots,
                                int64_t step) {
    if constexpr (kRadix == 4) {
      Radix4(work, count, part, roots, step);
    } else {
      Point pairs[kRadix];
      OddRadix<kRadix>(work, count, part, roots, step, kRadix, pairs);
    }
  }

  // A real line of 2 n numbers is transformed as n complex ones. This turns their spectrum into
  // twice the n + 1 points of the real line's, or the reverse, as the factors say. Points i and
  // n - i meet, and `pairs` has the places of each such two. The first and the last are in their
  // own.
  HLOCC_INLINE static void Untangle(Point* work, int64_t n, const uint32_t* pairs,
                                    const Complex<R>* factors, bool inverse) {
    work[n].re = work[inverse ? n : 0].re;
    work[n].im = work[0].im = inverse ? V{} : work[0].im;
    __builtin_assume(n > 0);
    for (int64_t i = 0; 2 * i <= n; ++i) {
      Point& a = work[pairs[2 * i]];
      Point& b = work[pairs[2 * i + 1]];
      const Point even = {a.re + b.re, a.im - b.im};
      const Point odd = Times({a.re - b.re, a.im + b.im}, factors[i]);
      a = even + odd;
      b = {even.re - odd.re, odd.im - even.im};
    }
  }
};

}  // namespace

#define HLOCC_FFT_LAST_PASS(F, suffix, radix)                                       \
  HLOCC_ROUTINE(void, fft_last##radix##_##suffix)(F::Point * work, int64_t count) { \
    F::LastPass<radix>(work, count);                                                \
  }
#define HLOCC_FFT_PASS(F, R, suffix, radix)                                               \
  HLOCC_ROUTINE(void, fft_radix##radix##_##suffix)                                        \
  (F::Point * work, int64_t count, int64_t part, const Complex<R>* roots, int64_t step) { \
    F::Pass<radix>(work, count, part, roots, step);                                       \
  }
#define HLOCC_FFT_STEPS(F, R, suffix)                                                   \
  HLOCC_ROUTINE(void, fft_load_##suffix)                                                \
  (const Complex<R>* lines, int64_t last_line, int64_t count, F::Point* work) {         \
    F::LoadLines(lines, last_line, count, work);                                        \
  }                                                                                     \
  HLOCC_ROUTINE(void, fft_store_##suffix)                                               \
  (Complex<R> * lines, int64_t last_line, int64_t count, const F::Point* work,          \
   const uint32_t* positions, R scale) {                                                \
    F::StoreLines(lines, last_line, count, work, positions, scale);                     \
  }                                                                                     \
  HLOCC_ROUTINE(void, fft_load_columns_##suffix)                                        \
  (const Complex<R>* row, int64_t stride, int64_t count, F::Point* work) {              \
    F::LoadColumns(row, stride, count, work);                                           \
  }                                                                                     \
  HLOCC_ROUTINE(void, fft_store_columns_##suffix)                                       \
  (Complex<R> * row, int64_t stride, int64_t count, const F::Point* work,               \
   const uint32_t* positions, R scale) {                                                \
    F::StoreColumns(row, stride, count, work, positions, scale);                        \
  }                                                                                     \
  HLOCC_FFT_LAST_PASS(F, suffix, 2)                                                     \
  HLOCC_FFT_LAST_PASS(F, suffix, 4)                                                     \
  HLOCC_FFT_LAST_PASS(F, suffix, 8)                                                     \
  HLOCC_FFT_PASS(F, R, suffix, 3)                                                       \
  HLOCC_FFT_PASS(F, R, suffix, 4)                                                       \
  HLOCC_FFT_PASS(F, R, suffix, 5)                                                       \
  HLOCC_ROUTINE(void, fft_odd_radix_##suffix)                                           \
  (F::Point * work, int64_t count, int64_t part, const Complex<R>* roots, int64_t step, \
   int64_t radix, F::Point* pairs) {                                                    \
    F::OddRadix(work, count, part, roots, step, radix, pairs);                          \
  }                                                                                     \
  HLOCC_ROUTINE(void, fft_untangle_##suffix)                                            \
  (F::Point * work, int64_t n, const uint32_t* pairs, const Complex<R>* factors,        \
   int64_t inverse) {                                                                   \
    F::Untangle(work, n, pairs, factors, inverse != 0);                                 \
  }
#define HLOCC_FFT(R, name, bytes)             \
  using Fft_##name##_##bytes = Fft<R, bytes>; \
  HLOCC_FFT_STEPS(Fft_##name##_##bytes, R, name##_v##bytes)
HLOCC_FOR_WIDTHS(HLOCC_FFT, float, f32)
HLOCC_FOR_WIDTHS(HLOCC_FFT, double, f64)

}  // namespace hlocc::routines
