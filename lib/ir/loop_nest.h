// How an index space is walked. Targets plan these, and LoopBuilder::ForEach emits them.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "lib/ir/module.h"
#include "lib/ir/shape_inference.h"

namespace hlocc {

struct Loop {
  Dims dims;  // The dimensions that it walks as one, major first.
  int64_t extent = 1;
  // The points that one iteration covers: the lanes of a vector, or else copies of the body that
  // are emitted together, so that they share loads and the loops of their folds.
  int64_t step = 1;
  bool vector = false;
  bool unrolled = false;
  // Points at which it is cut into separate loops, so that guards are constant in each. Ascending.
  Dims breaks;
  // Unless it is 0, the nest is walked a tile at a time, with so many points of this loop in each.
  int64_t tile = 0;
  // The iterations in each level of blocks, innermost first. Each is a multiple of the one before
  // it, and the last block of a level may be short. These follow from the bounds on a sum's error
  // (passes/planning/sum_blocks.h), so a plan has none.
  Dims blocks;

  bool operator==(const Loop&) const = default;

  int64_t Iterations() const {
    int64_t count = 0;
    int64_t start = 0;
    for (int64_t end : Concat(breaks, {extent})) {
      count += CeilDiv(end - start, step);
      start = end;
    }
    return count;
  }
};

// Dimensions of size 1 need no loop. At most one loop is a vector.
struct LoopNest {
  Dims sizes;
  std::vector<Loop> loops;  // Outermost first.

  bool operator==(const LoopNest&) const = default;

  // A scalar loop for each dimension.
  static LoopNest Plain(const Dims& sizes) {
    LoopNest nest{sizes};
    for (int64_t i = 0; i < std::ssize(sizes); ++i) {
      if (sizes[i] != 1) nest.loops.push_back({.dims = {i}, .extent = sizes[i]});
    }
    return nest;
  }

  bool HasValidSizes() const {
    return sizes.size() <= 2 * Shape::kMaxRank &&
           std::ranges::all_of(sizes, [](int64_t size) { return size >= 0; }) &&
           HasRepresentableSize(Shape(ElementType::kU8, sizes));
  }

  int64_t Lanes() const {
    for (const Loop& loop : loops) {
      if (loop.vector) return loop.step;
    }
    return 1;
  }
};

// The nests of a kernel's long folds. One that is missing runs as plain loops.
using FoldNests = absl::flat_hash_map<const Instruction*, LoopNest>;

}  // namespace hlocc
