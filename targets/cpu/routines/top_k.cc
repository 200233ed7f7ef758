// Finds the best k elements of a long row, for a sort to put them in order.
//
// One sweep takes the maxima of about 2 k parts of the row. The k-th largest of those is a
// threshold that at least k elements reach, and usually few more. A second sweep collects them. If
// there are too many, as in a row that rises, the collection is cut back to its best k whenever it
// is full, which raises the threshold. The cost is linear in any order of input.
#include "targets/cpu/routines/routine.h"

namespace hlocc::routines {
namespace {

template <typename T>
constexpr T kLowest = static_cast<T>(uint64_t{1} << (8 * sizeof(T) - 1));

// One bit for each lane that is above the threshold.
template <typename T, int kLanes>
HLOCC_INLINE auto Above(VectorOf<T, kLanes> keys, T threshold) {
  const auto mask = __builtin_convertvector(keys > threshold, VectorOf<bool, kLanes>);
  if constexpr (kLanes == 64) {
    return __builtin_bit_cast(uint64_t, mask);
  } else {
    return uint32_t{__builtin_bit_cast(unsigned _BitInt(kLanes), mask)};
  }
}

// Keeps, in their order, the best k of `count` keys and their positions. Returns a value that
// they all reach, and no other key is above.
template <typename T, int kBytes>
[[gnu::noinline]] T KeepBest(T* keys, uint64_t* positions, int64_t count, int64_t k) {
  constexpr int kLanes = kBytes / sizeof(T);
  using V = VectorOf<T, kLanes>;
  constexpr uint64_t kSign = uint64_t{1} << (8 * sizeof(T) - 1);
  __builtin_assume(count > 0);
  Store(keys + count, V(kLowest<T>));
  // One that exactly k keys are above, or else the lowest that fewer are, found a bit at a time.
  T worst = ~kLowest<T>;
  int64_t ties = k;
  for (uint64_t bit = kSign; bit != 0; bit >>= 1) {
    const T trial = worst ^ static_cast<T>(bit);
    int64_t above = 0;
    for (int64_t i = 0; i < count; i += kLanes) {
      above += __builtin_popcountg(Above(Load<V>(keys + i), trial));
    }
    worst = __builtin_unpredictable(above <= k) ? trial : worst;
    ties = __builtin_unpredictable(above <= k) ? k - above : ties;
    if (above == k) break;
  }
  for (int64_t i = 0, kept = 0; i < count; ++i) {
    const T key = keys[i];
    keys[kept] = key;
    positions[kept] = positions[i];
    ties -= key == worst;
    kept += (key > worst) | ((key == worst) & (ties >= 0));
  }
  return worst;
}

// Leaves the positions of the best k in ascending order. An element's key is its bits, with
// `negative_flip` inverted if the top one is set, and then `flip` inverted. `capacity` is above k.
// The row has that many elements and a vector more, and `keys` and `positions` room for two more.
template <typename T, int kBytes>
HLOCC_INLINE void TopK(const T* row, int64_t count, int64_t k, T negative_flip, T flip,
                       int64_t capacity, T* keys, uint64_t* positions) {
  constexpr int kLanes = kBytes / sizeof(T);
  using V = VectorOf<T, kLanes>;
  auto key_of = [&](auto bits) {
    return bits ^ flip ^ (bits >> (8 * sizeof(T) - 1) & negative_flip);
  };
  const T* part = row;
  const int64_t parts = (capacity + kLanes - 1) / kLanes;
  const int64_t part_length = static_cast<uint64_t>(count) / (parts * kLanes) * kLanes;
  __builtin_assume(parts > 0 && part_length > 0);
  for (int64_t j = 0; j < parts; ++j, part += part_length) {
    V best = kLowest<T>;
    for (int64_t i = 0; i < part_length; i += kLanes) {
      best = __builtin_elementwise_max(best, key_of(Load<V>(part + i)));
    }
    Store(keys + j * kLanes, best);
  }
  const T reached = KeepBest<T, kBytes>(keys, positions, parts * kLanes, k);
  // Elements are wanted if they are above `threshold`, or their bit is set in `unconditional`.
  T threshold = reached == kLowest<T> ? reached : reached - 1;
  auto unconditional = reached == kLowest<T> ? Above(V(1), T{0}) : 0;
  int64_t found = 0;
  int64_t next = 0;
  do {
    const int64_t start = Min(next, count - kLanes);
    auto hits = Above(key_of(Load<V>(row + start)), threshold) | unconditional;
    if (hits == 0) [[likely]]
      continue;
    for (hits >>= next - start; hits != 0; hits &= hits - 1) {
      const int64_t i = next + __builtin_ctzg(hits);
      keys[found] = key_of(row[i]);
      positions[found++] = i;
    }
    if (found >= capacity) {
      threshold = KeepBest<T, kBytes>(keys, positions, found, k);
      unconditional = 0;
      found = k;
    }
  } while ((next += kLanes) < count);
  KeepBest<T, kBytes>(keys, positions, found, k);
}

}  // namespace

#define HLOCC_TOP_K(bits, bytes)                                                               \
  HLOCC_ROUTINE(void, top_k_##bits##_v##bytes)                                                 \
  (const int##bits##_t* row, int64_t count, int64_t k, int64_t negative_flip, int64_t flip,    \
   int64_t capacity, int##bits##_t* keys, uint64_t* positions) {                               \
    TopK<int##bits##_t, bytes>(row, count, k, negative_flip, flip, capacity, keys, positions); \
  }
// With vectors of 16 bytes, a sweep would wait for each maximum, and branch too often.
#define HLOCC_TOP_K_VERSIONS(bits) HLOCC_TOP_K(bits, 32) HLOCC_TOP_K(bits, 64)
HLOCC_TOP_K_VERSIONS(8)
HLOCC_TOP_K_VERSIONS(16)
HLOCC_TOP_K_VERSIONS(32)
HLOCC_TOP_K_VERSIONS(64)

}  // namespace hlocc::routines
