// One vocabulary for real and complex numbers, so that each factorization is written once.
#pragma once

#include "targets/cpu/routines/routine.h"

namespace hlocc::routines {

template <typename T>
struct NumberTraits {
  using Real = T;
};
template <typename R>
struct NumberTraits<Complex<R>> {
  using Real = R;
};
template <typename T>
using RealOf = typename NumberTraits<T>::Real;
template <typename T>
inline constexpr bool kIsComplex = sizeof(T) != sizeof(RealOf<T>);

template <typename T>
HLOCC_INLINE RealOf<T> Re(T x) {
  if constexpr (kIsComplex<T>) {
    return x.re;
  } else {
    return x;
  }
}

template <typename T>
HLOCC_INLINE RealOf<T> Im([[maybe_unused]] T x) {
  if constexpr (kIsComplex<T>) return x.im;
  return 0;
}

// A real type drops `im`.
template <typename T>
HLOCC_INLINE T Number(RealOf<T> re, [[maybe_unused]] RealOf<T> im = 0) {
  if constexpr (kIsComplex<T>) {
    return {re, im};
  } else {
    return re;
  }
}

template <typename T>
HLOCC_INLINE T Conj(T x, bool wanted = true) {
  return Number<T>(Re(x), wanted ? -Im(x) : Im(x));
}

// |re| + |im|, by which LAPACK chooses pivots.
template <typename T>
HLOCC_INLINE RealOf<T> Size(T x) {
  const RealOf<T> size = __builtin_elementwise_abs(Re(x));
  return kIsComplex<T> ? size + __builtin_elementwise_abs(Im(x)) : size;
}

template <typename T>
HLOCC_INLINE T DivideByReal(T x, RealOf<T> divisor) {
  return Number<T>(Re(x) / divisor, Im(x) / divisor);
}

// a * b + c, rounded once if the program's own multiply-adds are (library_calls.cc).
template <typename V>
HLOCC_INLINE V MultiplyAdd(V a, V b, V c) {
#pragma clang fp contract(on)
  return a * b + c;
}

// x / y is x * factor / real. That is Smith's method, which does not square a complex divisor.
template <typename T>
struct Divisor {
  Divisor() = default;
  HLOCC_INLINE explicit Divisor(T y) : factor(Number<T>(1)), real(Re(y)) {
    if constexpr (kIsComplex<T>) {
      const bool is_steep = Size(y.re) < Size(y.im);
      const RealOf<T> larger = is_steep ? y.im : y.re;
      const RealOf<T> smaller = is_steep ? y.re : y.im;
      const RealOf<T> ratio = smaller == 0 ? 0 : smaller / larger;
      factor = is_steep ? T{ratio, -1} : T{1, -ratio};
      real = larger + smaller * ratio;
    }
  }

  T factor;
  RealOf<T> real;
};

template <typename T>
HLOCC_INLINE T Divide(T x, T y) {
  const Divisor<T> by(y);
  return DivideByReal(kIsComplex<T> ? x * by.factor : x, by.real);
}

// Runs `X(prefix, type)` for each of LAPACK's four types.
#define HLOCC_FOR_REAL_TYPES(X) X(s, float) X(d, double)
#define HLOCC_FOR_COMPLEX_TYPES(X) X(c, Complex<float>) X(z, Complex<double>)
#define HLOCC_FOR_LAPACK_TYPES(X) HLOCC_FOR_REAL_TYPES(X) HLOCC_FOR_COMPLEX_TYPES(X)

}  // namespace hlocc::routines
