// Vectors of real or complex numbers, of a given width.
#pragma once

#include "targets/cpu/routines/numbers.h"

namespace hlocc::routines {

template <typename I, I...>
struct Sequence {};

// A complex number is two neighbouring lanes.
template <typename T, int kBytes>
struct Numbers {
  using R = RealOf<T>;
  static constexpr int kParts = sizeof(T) / sizeof(R);
  static constexpr int kReals = kBytes / sizeof(R);
  static constexpr int kCount = kReals / kParts;
  using V = VectorOf<R, kReals>;
  using Indices = decltype(V{} < V{});  // Also masks.
  using Index = __remove_cvref(decltype(Indices{}[0]));

  // Lane i is lane `from(i)` of a followed by b.
  template <typename W>
  HLOCC_INLINE static W Shuffle(W a, W b, auto from) {
    return [&]<int... kLane>(Sequence<int, kLane...>) {
      return __builtin_shufflevector(a, b, decltype(from){}(kLane)...);
    }(__make_integer_seq<Sequence, int, kReals>{});
  }

  // first, first + 1, ..., one for each number.
  HLOCC_INLINE static Indices Rows(int64_t first = 0) {
    return []<int... kLane>(Sequence<int, kLane...>) {
      return Indices{kLane / kParts...};
    }(__make_integer_seq<Sequence, int, kReals>{}) +
           static_cast<Index>(first);
  }

  HLOCC_INLINE static Indices Within(int64_t begin, int64_t end) {
    return (Rows() >= static_cast<Index>(begin)) & (Rows() < static_cast<Index>(end));
  }
  HLOCC_INLINE static V LoadSome(const T* from, Indices wanted) {
    return __builtin_masked_load(__builtin_convertvector(wanted, VectorOf<bool, kReals>),
                                 reinterpret_cast<const R*>(from), V{});
  }
  HLOCC_INLINE static void StoreSome(T* to, V value, Indices wanted) {
    __builtin_masked_store(__builtin_convertvector(wanted, VectorOf<bool, kReals>), value,
                           reinterpret_cast<R*>(to));
  }

  HLOCC_INLINE static V Pairs(R re, R im) {
    return Shuffle(V(re), V(im), [](int i) { return i % 2 * kReals; });
  }
  HLOCC_INLINE static V SwapParts(V x) {
    return Shuffle(x, x, [](int i) { return i ^ 1; });
  }
  // i x, or -i x if `sign` is -1. For a real type it is never used.
  HLOCC_INLINE static V Turn(V x, R sign = 1) {
    if constexpr (kIsComplex<T>) return SwapParts(x) * Pairs(-sign, sign);
    return x;
  }

  // sum - x y, where `turned` is Turn(x). A sign of -1 there conjugates y.
  HLOCC_INLINE static V SubtractTimes(V sum, V x, V turned, const T& y) {
    sum = MultiplyAdd(-x, V(Re(y)), sum);
    return kIsComplex<T> ? MultiplyAdd(-turned, V(Im(y)), sum) : sum;
  }

  HLOCC_INLINE static V Divide(V x, const Divisor<T>& y) {
    if constexpr (kIsComplex<T>) x = MultiplyAdd(Turn(x), V(y.factor.im), x * y.factor.re);
    return x / y.real;
  }

  HLOCC_INLINE static V Conjugate(V x) {
    if constexpr (kIsComplex<T>) return x * Pairs(1, -1);
    return x;
  }

  // Sums of conj(x) y are kept as two vectors, whose lanes add up to the two parts.
  HLOCC_INLINE static void AddProducts(V (&sums)[2], V x, V y) {
    sums[0] = MultiplyAdd(x, y, sums[0]);
    sums[1] = MultiplyAdd(Turn(x), y, sums[1]);
  }
  HLOCC_INLINE static T TotalOfProducts(const V (&sums)[2]) {
    return Number<T>(Total(sums[0]), Total(sums[1]));
  }

  template <int kWidth = kReals>
  HLOCC_INLINE static R Total(VectorOf<R, kWidth> x) {
    if constexpr (kWidth == 2) {
      return x[0] + x[1];
    } else {
      return Total<kWidth / 2>(x.lo + x.hi);
    }
  }
};

}  // namespace hlocc::routines
