// How a sort or a topk runs. Each row is one problem.
#pragma once

#include <vector>

#include "passes/planning/sort_keys.h"
#include "targets/cpu/planning/library_plan.h"

namespace hlocc {

enum class SortMethod : uint8_t {
  kMerge,  // With the comparator. The others go by keys.
  kInsertion,
  kRadix,
  kRanks,  // These two work in vectors (routines/vector_sort.cc).
  kQuick,
};

// The lanes of a sort's plan are of this size, whatever its types.
inline constexpr int64_t kSortLaneBytes = 4;

struct SortPlan : LibraryPlan {
  int64_t length = 0;         // Of a row of the operands.
  int64_t stride = 1;         // Between its elements.
  std::vector<SortKey> keys;  // Of a sort.
  // For a topk that first selects its k elements: how many it collects before it cuts them back.
  int64_t capacity = 0;
  int64_t sorted = 0;  // The elements of a row that are sorted.

  int64_t lanes = 1;
  int64_t vector_bytes = 0;
  int64_t selecting_bytes = 0;  // Of the vectors of a topk's sweep.
  SortMethod method = SortMethod::kMerge;
  // A lone operand with one key is sorted as it is. Otherwise the items are records.
  bool moves_values = false;
  int64_t item_bytes = 8;
  int64_t key_bytes = 4;  // That is compared at once.
  int64_t few = 0;        // The items that a quicksort no longer splits.

  // Offsets in scratch.
  int64_t records = 0;
  int64_t spare = 0;  // A second array of items.
  int64_t room = 0;   // For counts or ranks.
  int64_t parts = 0;
  int64_t selected_keys = 0;
};

SortPlan PlanSort(const Instruction& inst, const KernelPlan& kernel);

}  // namespace hlocc
