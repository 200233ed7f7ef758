#pragma once

#include "lib/ir/module.h"

namespace hlocc {

struct FftTarget {
  // The most complex points in a line that it transforms at once.
  int64_t (*max_points)(int64_t lines, ElementType component);
  // If it transforms complex columns where they lie: the fewest that must lie side by side.
  int64_t (*min_columns)(ElementType component) = nullptr;
  bool widens_roots = true;  // Whether the roots of unity are always worked out in f64.
};

// Leaves only the transforms that the target's code takes: along one dimension, of a moderate
// length with no large prime factor, which for real data is even.
absl::StatusOr<bool> DecomposeFfts(Module& module, const FftTarget& target);

}  // namespace hlocc
