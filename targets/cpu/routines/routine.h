// What the library routines share.
//
// The build compiles this folder once, to bitcode that hlocc links into programs for any target.
// That is sound because nothing here depends on the target: integers have fixed widths, vectors are
// generic, no pointer is kept in memory, and an entry point takes only pointers and scalars. The
// routines allocate nothing and call nothing but libc and libm, or LAPACK where they say so.
// They do not recurse or size an array at run time, since a header states the most stack.
// Those that work in vectors have a version for each width, and a program links only what it calls.
//
// A routine's code is generated anew for each program that uses it, so short is fast.
#pragma once

#include <stdint.h>

#include "targets/cpu/routines/layout.h"

#define HLOCC_ROUTINE(result, name) extern "C" result hlocc_routine_##name
#define HLOCC_INLINE [[gnu::always_inline]] inline
// Runs `X(..., bytes)` for each version of a routine.
#define HLOCC_FOR_WIDTHS(X, ...) X(__VA_ARGS__, 16) X(__VA_ARGS__, 32) X(__VA_ARGS__, 64)

namespace hlocc::routines {

template <typename T, int kCount>
using VectorOf [[clang::ext_vector_type(kCount)]] = T;

// At any address that suits a T. Some processors would otherwise go a byte at a time.
template <typename V, typename T>
HLOCC_INLINE V Load(const T* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <typename V, typename T>
HLOCC_INLINE void Store(T* to, V value) {
  __builtin_memcpy(to, &value, sizeof value);
}

template <typename T>
HLOCC_INLINE void Copy(T* to, const T* from, int64_t count) {
  __builtin_memcpy(to, from, count * sizeof(T));
}

template <typename T>
HLOCC_INLINE void Clear(T* to, int64_t count) {
  __builtin_memset(to, 0, count * sizeof(T));
}

template <typename T>
HLOCC_INLINE T Min(T a, T b) {
  return a < b ? a : b;
}

template <typename T>
HLOCC_INLINE T Max(T a, T b) {
  return a < b ? b : a;
}

template <typename T>
HLOCC_INLINE void Swap(T& a, T& b) {
  const T old = a;
  a = b;
  b = old;
}

template <typename R>
struct Complex {
  R re, im;

  HLOCC_INLINE friend Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  HLOCC_INLINE friend Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
  HLOCC_INLINE friend Complex operator-(Complex a) { return {-a.re, -a.im}; }
  // The parts of `b` may be scalars where those of `a` are vectors.
  template <typename S>
  HLOCC_INLINE friend Complex operator*(Complex a, Complex<S> b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
};

}  // namespace hlocc::routines
