// When kernels can run a tile at a time.
//
// Cut dimension d of a kernel's iteration space into equal tiles. If the kernel touches an array
// only where one dimension of the array has that very index, the array is cut in the same way, and
// a tile of the kernel needs only the same tile of the array.
#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <vector>

#include "passes/planning/kernel_kind.h"

namespace hlocc {

inline constexpr int64_t kNoDimension = -1;

// For each dimension of a kernel's iteration space, the dimension of each array that follows it.
struct TileMap {
  Dims sizes;                  // Of the iteration space.
  std::vector<Dims> operands;  // [operand][dimension], or kNoDimension.
  Dims outputs;
  bool has_fold = false;
  // A product packs its right side again for every tile of rows, so those tiles should be tall.
  Dims product_rows;
  Dims product_columns;
  int64_t depth_bytes = 0;  // Of one row or column, packed.
};

// Nothing unless the kernel is a loop, a product or a running total.
std::optional<TileMap> MapTiles(const Instruction& kernel);

// The kernel that wrote an operand: itself, or the one that it is an element of.
const Instruction* Producer(const Instruction* operand);

// An array that a kernel writes: the kernel, and the number of the leaf.
using Leaf = std::pair<const Instruction*, int64_t>;
Leaf LeafOf(const Instruction* array, int64_t leaf = 0);

// Whether a tile fusion's configs describe a tiling that gives the results of its body.
bool IsValidTiling(const Instruction& fusion,
                   absl::FunctionRef<bool(const Instruction&)> is_legal_member);

}  // namespace hlocc
