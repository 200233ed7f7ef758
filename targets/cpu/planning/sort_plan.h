// How a sort or a topk runs. Each row is one problem.
#pragma once

#include <vector>

#include "passes/planning/sort_keys.h"
#include "targets/cpu/planning/library_plan.h"

namespace hlocc {

struct SortPlan : LibraryPlan {
  int64_t length = 0;  // Of a row of the operands.
  int64_t stride = 1;  // Between its elements.
  // For a sort. With none, it merges with the comparator.
  std::vector<SortKey> keys;
  // For a topk that first selects its k elements: how many it collects before it cuts them back.
  int64_t capacity = 0;
  int64_t sorted = 0;         // The elements of a row that are sorted.
  bool by_insertion = false;  // They are too few for a radix sort.
  // A lone operand of up to 32 bits, with one such key, is sorted with no records.
  bool moves_values = false;

  // Offsets in scratch.
  int64_t records = 0;
  int64_t other_records = 0;
  int64_t counts = 0;
  int64_t selected_keys = 0;
};

SortPlan PlanSort(const Instruction& inst);

}  // namespace hlocc
