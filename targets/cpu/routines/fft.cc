// The steps of a Fourier transform of several lines at once, one in each lane.
//
// With vectors across the lines, a butterfly of any radix and stride is the scalar one, and no lane
// affects another. The lines are transposed into a work array of such points, transformed in place
// by decimation in frequency, and transposed back through a table that undoes the digit reversal.
// Columns are already side by side, and only have their real and imaginary parts separated.
#include "targets/cpu/routines/routine.h"

namespace hlocc::routines {
namespace {

template <typename R>
using Point = Complex<Vector<R>>;

// A transposition moves half a vector of each line at a time.
template <typename R>
constexpr int kHalfLanes = kLanes<R> / 2;
template <typename R>
using Half = VectorOf<R, kHalfLanes<R>>;

HLOCC_INLINE Vector<float> Join(Half<float> low, Half<float> high) {
  return __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
}

HLOCC_INLINE Vector<double> Join(Half<double> low, Half<double> high) {
  return __builtin_shufflevector(low, high, 0, 1, 2, 3);
}

// Transposes the square that the low halves form, and that of the high halves.
HLOCC_INLINE void TransposeHalves(Vector<float> (&v)[4]) {
#pragma unroll
  for (int round = 0; round < 2; ++round) {
    const Vector<float> a = v[0], b = v[1], c = v[2], d = v[3];
    v[0] = __builtin_shufflevector(a, c, 0, 8, 1, 9, 4, 12, 5, 13);
    v[1] = __builtin_shufflevector(a, c, 2, 10, 3, 11, 6, 14, 7, 15);
    v[2] = __builtin_shufflevector(b, d, 0, 8, 1, 9, 4, 12, 5, 13);
    v[3] = __builtin_shufflevector(b, d, 2, 10, 3, 11, 6, 14, 7, 15);
  }
}

HLOCC_INLINE void TransposeHalves(Vector<double> (&v)[2]) {
  const Vector<double> a = v[0], b = v[1];
  v[0] = __builtin_shufflevector(a, b, 0, 4, 2, 6);
  v[1] = __builtin_shufflevector(a, b, 1, 5, 3, 7);
}

// Lanes beyond the last line repeat it. A line has `count` complex numbers, at least two.
template <typename R>
HLOCC_INLINE void LoadLines(const Complex<R>* lines, int64_t last_line, int64_t count,
                            Point<R>* work) {
  constexpr int kStep = kHalfLanes<R> / 2;
  __builtin_assume(count > 0);
  for (int64_t next = 0; next < count; next += kStep) {
    const int64_t i = Min(next, count - kStep);
    auto half = [&](int64_t line) {
      return Load<Half<R>>(lines + Min(line, last_line) * count + i);
    };
    Vector<R> v[kHalfLanes<R>];
#pragma unroll
    for (int j = 0; j < kHalfLanes<R>; ++j) v[j] = Join(half(j), half(j + kHalfLanes<R>));
    TransposeHalves(v);
#pragma unroll
    for (int j = 0; j < kStep; ++j) work[i + j] = {v[2 * j], v[2 * j + 1]};
  }
}

// Element i of each line is the point at positions[i], scaled.
template <typename R>
HLOCC_INLINE void StoreLines(Complex<R>* lines, int64_t last_line, int64_t count,
                             const Point<R>* work, const uint32_t* positions, R scale) {
  constexpr int kStep = kHalfLanes<R> / 2;
  __builtin_assume(count > 0);
  for (int64_t next = 0; next < count; next += kStep) {
    const int64_t i = Min(next, count - kStep);
    Vector<R> v[kHalfLanes<R>];
#pragma unroll
    for (int j = 0; j < kStep; ++j) {
      v[2 * j] = work[positions[i + j]].re * scale;
      v[2 * j + 1] = work[positions[i + j]].im * scale;
    }
    TransposeHalves(v);
    auto at = [&](int64_t line) { return lines + Min(line, last_line) * count + i; };
#pragma unroll
    for (int j = 0; j < kHalfLanes<R>; ++j) {
      Store<Half<R>>(at(j), v[j].lo);
      Store<Half<R>>(at(j + kHalfLanes<R>), v[j].hi);
    }
  }
}

// Takes the parts of two vectors of complex numbers apart, within each half of a vector.
HLOCC_INLINE Point<float> Separate(Vector<float> a, Vector<float> b) {
  return {__builtin_shufflevector(a, b, 0, 2, 8, 10, 4, 6, 12, 14),
          __builtin_shufflevector(a, b, 1, 3, 9, 11, 5, 7, 13, 15)};
}

HLOCC_INLINE Point<double> Separate(Vector<double> a, Vector<double> b) {
  return {__builtin_shufflevector(a, b, 0, 4, 2, 6), __builtin_shufflevector(a, b, 1, 5, 3, 7)};
}

// The reverse of that.
HLOCC_INLINE Point<float> Interleave(Vector<float> re, Vector<float> im) {
  return {__builtin_shufflevector(re, im, 0, 8, 1, 9, 4, 12, 5, 13),
          __builtin_shufflevector(re, im, 2, 10, 3, 11, 6, 14, 7, 15)};
}

HLOCC_INLINE Point<double> Interleave(Vector<double> re, Vector<double> im) {
  return Separate(re, im);
}

template <typename R>
HLOCC_INLINE void LoadColumns(const Complex<R>* row, int64_t stride, int64_t count,
                              Point<R>* work) {
  __builtin_assume(count > 0);
  for (int64_t i = 0; i < count; ++i, row += stride) {
    __builtin_prefetch(row + kLanes<R>, 0, 2);  // For the next group.
    work[i] = Separate(Load<Vector<R>>(row), Load<Vector<R>>(row + kHalfLanes<R>));
  }
}

template <typename R>
HLOCC_INLINE void StoreColumns(Complex<R>* row, int64_t stride, int64_t count, const Point<R>* work,
                               const uint32_t* positions, R scale) {
  __builtin_assume(count > 0);
  for (int64_t i = 0; i < count; ++i, row += stride) {
    __builtin_prefetch(row + kLanes<R>, 0, 2);
    const Point<R> halves =
        Interleave(work[positions[i]].re * scale, work[positions[i]].im * scale);
    Store<Vector<R>>(row, halves.re);
    Store<Vector<R>>(row + kHalfLanes<R>, halves.im);
  }
}

// The passes split each transform of `radix * part` points among the `count` at `work` into `radix`
// transforms of `part` points. roots[step] is the first root of unity of order `radix * part`.

// The last pass of a length with an odd number of twos, so `part` is 1.
template <typename R>
HLOCC_INLINE void Radix2(Point<R>* work, int64_t count) {
  const Point<R>* end = work + count;
  do {
    const Point<R> a = work[0], b = work[1];
    work[0] = a + b;
    work[1] = a - b;
  } while ((work += 2) != end);
}

template <typename R>
HLOCC_INLINE void Radix4(Point<R>* __restrict x, int64_t count, int64_t part,
                         const Complex<R>* __restrict roots, int64_t step) {
  const Point<R>* end = x + count;
  do {
    const Point<R>* part_end = x + part;
    int64_t root = 0;
    do {
      const Point<R> even_sum = x[0] + x[2 * part], even = x[0] - x[2 * part];
      const Point<R> odd_sum = x[part] + x[3 * part], odd = x[part] - x[3 * part];
      x[0] = even_sum + odd_sum;
      x[part] = Point<R>{even.re + odd.im, even.im - odd.re} * roots[root];
      x[2 * part] = (even_sum - odd_sum) * roots[2 * root];
      x[3 * part] = Point<R>{even.re - odd.im, even.im + odd.re} * roots[3 * root];
      root += step;
    } while (++x != part_end);
  } while ((x += 3 * part) != end);
}

// Inputs r and radix - r meet conjugate roots, so their sum and difference each need only a real
// factor, and outputs s and radix - s share the products. `pairs` has room for `radix` points.
template <typename R>
HLOCC_INLINE void OddRadix(Point<R>* __restrict work, int64_t count, int64_t part,
                           const Complex<R>* __restrict roots, int64_t step, int64_t radix,
                           Point<R>* __restrict pairs) {
  __builtin_assume(count > 0 && part > 0 && radix > 2);
  for (int64_t block = 0; block < count; block += radix * part) {
    for (int64_t j = 0; j < part; ++j) {
      Point<R>* x = work + block + j;
      const Point<R> first = x[0];
      Point<R> total = first;
      for (int64_t r = 1; 2 * r < radix; ++r) {
        pairs[2 * r - 1] = x[r * part] + x[(radix - r) * part];
        pairs[2 * r] = x[r * part] - x[(radix - r) * part];
        total = total + pairs[2 * r - 1];
      }
      x[0] = total;
      for (int64_t s = 1; 2 * s < radix; ++s) {
        Point<R> even = first, odd = {};
        for (int64_t r = 1, power = s; 2 * r < radix; ++r) {
          const Complex<R> w = roots[power * part * step];
          even = even + Point<R>{pairs[2 * r - 1].re * w.re, pairs[2 * r - 1].im * w.re};
          odd = {odd.re - pairs[2 * r].im * w.im, odd.im + pairs[2 * r].re * w.im};
          power += power + s < radix ? s : s - radix;
        }
        x[s * part] = (even + odd) * roots[j * s * step];
        x[(radix - s) * part] = (even - odd) * roots[j * (radix - s) * step];
      }
    }
  }
}

// A real line of 2 n numbers is transformed as n complex ones. This turns their spectrum into twice
// the n + 1 points of the real line's, or the reverse, as the factors say. Point i is at
// positions[i], and the first and the last are in their own places.
template <typename R>
HLOCC_INLINE void Untangle(Point<R>* work, int64_t n, const uint32_t* positions,
                           const Complex<R>* factors, bool inverse) {
  work[n].re = work[inverse ? n : 0].re;
  work[n].im = work[0].im = inverse ? Vector<R>{} : work[0].im;
  __builtin_assume(n > 0);
  for (int64_t i = 0; 2 * i <= n; ++i) {
    Point<R>& a = work[positions[i]];
    Point<R>& b = work[positions[n - i]];
    const Point<R> even = {a.re + b.re, a.im - b.im};
    const Point<R> odd = Point<R>{a.re - b.re, a.im + b.im} * factors[i];
    a = even + odd;
    b = {even.re - odd.re, odd.im - even.im};
  }
}

}  // namespace

#define HLOCC_FFT(R, suffix)                                                              \
  HLOCC_ROUTINE(void, fft_load_##suffix)                                                  \
  (const Complex<R>* lines, int64_t last_line, int64_t count, Point<R>* work) {           \
    LoadLines<R>(lines, last_line, count, work);                                          \
  }                                                                                       \
  HLOCC_ROUTINE(void, fft_store_##suffix)                                                 \
  (Complex<R> * lines, int64_t last_line, int64_t count, const Point<R>* work,            \
   const uint32_t* positions, R scale) {                                                  \
    StoreLines<R>(lines, last_line, count, work, positions, scale);                       \
  }                                                                                       \
  HLOCC_ROUTINE(void, fft_load_columns_##suffix)                                          \
  (const Complex<R>* row, int64_t stride, int64_t count, Point<R>* work) {                \
    LoadColumns<R>(row, stride, count, work);                                             \
  }                                                                                       \
  HLOCC_ROUTINE(void, fft_store_columns_##suffix)                                         \
  (Complex<R> * row, int64_t stride, int64_t count, const Point<R>* work,                 \
   const uint32_t* positions, R scale) {                                                  \
    StoreColumns<R>(row, stride, count, work, positions, scale);                          \
  }                                                                                       \
  HLOCC_ROUTINE(void, fft_radix2_##suffix)(Point<R> * work, int64_t count) {              \
    Radix2<R>(work, count);                                                               \
  }                                                                                       \
  HLOCC_ROUTINE(void, fft_radix4_##suffix)                                                \
  (Point<R> * work, int64_t count, int64_t part, const Complex<R>* roots, int64_t step) { \
    Radix4<R>(work, count, part, roots, step);                                            \
  }                                                                                       \
  HLOCC_ROUTINE(void, fft_odd_radix_##suffix)                                             \
  (Point<R> * work, int64_t count, int64_t part, const Complex<R>* roots, int64_t step,   \
   int64_t radix, Point<R>* pairs) {                                                      \
    OddRadix<R>(work, count, part, roots, step, radix, pairs);                            \
  }                                                                                       \
  HLOCC_ROUTINE(void, fft_untangle_##suffix)                                              \
  (Point<R> * work, int64_t n, const uint32_t* positions, const Complex<R>* factors,      \
   int64_t inverse) {                                                                     \
    Untangle<R>(work, n, positions, factors, inverse != 0);                               \
  }
HLOCC_FFT(float, f32)
HLOCC_FFT(double, f64)

}  // namespace hlocc::routines
