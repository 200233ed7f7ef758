// Groups of threads, and the tiles that they hold, come in powers of two.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace hlocc {

// The nearest power of two, which may be `n` itself, and is at least one.
inline int64_t PowerOfTwoAbove(int64_t n) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(n, 1)));
}
inline int64_t PowerOfTwoBelow(int64_t n) {
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(n, 1)));
}

inline int Log2(int64_t power) { return std::countr_zero(static_cast<uint64_t>(power)); }

}  // namespace hlocc
