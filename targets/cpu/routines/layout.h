// Sizes on which the routines and the code that plans their scratch must agree.
#pragma once

#include <stdint.h>

namespace hlocc::routines {

// A routine that works in vectors comes in versions for 16, 32 and 64 bytes.
inline constexpr int64_t kNarrowestVectorBytes = 16;
inline constexpr int64_t kWidestVectorBytes = 64;

// The widest digit of a radix sort of `count` records, and the room for two tables of its counts.
constexpr uint32_t RadixDigitBits(int64_t count) { return count < 4096 ? 8 : 11; }
constexpr int64_t RadixCountBytes(int64_t count) {
  return int64_t{2 * sizeof(uint32_t)} << RadixDigitBits(count);
}

// A radix sort that carries no keys asks for this many at a time.
inline constexpr int64_t kKeyBlock = 128;

// What a sort by ranks works in. It takes up to kMaxRanked items.
inline constexpr int64_t kMaxRanked = 128;
template <typename Item, typename Key>
struct RankRoom {
  Item items[kMaxRanked];
  Key keys[kMaxRanked];
  Key ranks[kMaxRanked];
  uint8_t ties[kMaxRanked];
};

// A part of a row that a quicksort has yet to sort, with bounds on its keys. After
// kMaxSampledSplits splits, each halves those bounds, so only so many parts can wait.
struct RowPart {
  int64_t count;
  int64_t least;
  int64_t most;
  int64_t splits;
};
inline constexpr int64_t kMaxSampledSplits = 40;
constexpr int64_t MaxWaitingParts(int64_t key_bits) { return kMaxSampledSplits + key_bits; }

}  // namespace hlocc::routines
