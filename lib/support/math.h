// Integer helpers for sizes and indices.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <iterator>

namespace hlocc {

// Division and remainder that round towards minus infinity. `b` must be positive.
constexpr int64_t FloorDiv(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr int64_t FloorMod(int64_t a, int64_t b) { return a - FloorDiv(a, b) * b; }
constexpr int64_t CeilDiv(int64_t a, int64_t b) { return -FloorDiv(-a, b); }
constexpr int64_t RoundUp(int64_t a, int64_t multiple) { return CeilDiv(a, multiple) * multiple; }

// The nearest power of two, which may be `n` itself, and is at least one.
constexpr int64_t PowerOfTwoAbove(int64_t n) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(n, 1)));
}
constexpr int64_t PowerOfTwoBelow(int64_t n) {
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(n, 1)));
}

constexpr int Log2(int64_t power) { return std::countr_zero(static_cast<uint64_t>(power)); }

template <typename Range>
int64_t Product(const Range& values) {
  int64_t product = 1;
  for (int64_t value : values) product *= value;
  return product;
}

// The position of the first `value` in `range`, or -1.
template <typename Range, typename T>
int64_t IndexOf(const Range& range, const T& value) {
  auto found = std::find(std::begin(range), std::end(range), value);
  return found == std::end(range) ? -1 : found - std::begin(range);
}

template <typename Range, typename T>
bool Contains(const Range& range, const T& value) {
  return IndexOf(range, value) >= 0;
}

}  // namespace hlocc
