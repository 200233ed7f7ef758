// A merge sort passes over a row once for each doubling of its length, and a radix sort once for
// each digit of its keys: 13 times against 4, for 16 million floats.
//
// A pass moves the elements of all operands into the order of one digit, the least significant
// first, and keeps the order of those that have the same. The key is computed anew from the
// elements in each pass, so nothing else is moved, and a key that equates -0 and 0 loses no bits.
#pragma once

#include "targets/gpu/planning/sort_plan.h"

namespace hlocc {

inline constexpr int kMaxDigitBits = 8;
inline constexpr int64_t kDigitValues = 1 << kMaxDigitBits;

// Whether that is possible, and takes less time than merging.
bool SortsByRadix(const RecordLayout& records);

// A key is cut into the fewest digits, all of one width.
int DigitsIn(const RecordLayout::PackedKey& key);
int DigitBits(const RecordLayout::PackedKey& key);

struct RadixStages : WorkspaceLayout {
  explicit RadixStages(const RecordLayout& records);

  int passes;
  int64_t per_thread;  // Elements. A block has a thread for each value of a digit.
  int64_t tile;        // The elements of a block.
  int64_t tiles;       // In a row.

  // [row, digit, tile]: how many elements have that digit, and later how many do in the tiles
  // before. The sum over a row's tiles is in `totals`.
  ScratchArray counts;
  ScratchArray totals;
  // Passes write by turns to these two, in which each row is contiguous, and the last to the
  // results. If the results' rows are contiguous too, they serve as the first.
  std::array<std::vector<ScratchArray>, 2> copies;
};

}  // namespace hlocc
