// When kernels can run a tile at a time.
//
// Cut dimension d of a kernel's iteration space into equal tiles. If the kernel touches an array
// only where one dimension of the array has that very index, the array is cut in the same way, and
// a tile of the kernel needs only the same tile of the array.
#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <vector>

#include "lib/analysis/arena.h"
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

// The kernels of a tile fusion, in order. Any other instruction has none.
std::vector<Instruction*> TileMembers(const Instruction& inst);

// The kernel that wrote an operand: itself, or the one that it is an element of.
const Instruction* Producer(const Instruction* operand);

// An array that a kernel writes: the kernel, and the number of the leaf.
using Leaf = std::pair<const Instruction*, int64_t>;
Leaf LeafOf(const Instruction* array, int64_t leaf = 0);

// Whether a tile fusion's plans describe a tiling that gives the results of its body.
bool IsValidTiling(const Instruction& fusion,
                   absl::FunctionRef<bool(const Instruction&)> is_legal_member);

// An array of a valid tile fusion that is an input, or that only its kernels use.
struct TileArray {
  Leaf leaf;  // For an input, the fusion's parameter.
  Shape shape;
  Dims cut;          // The dimension that each loop of the fusion cuts.
  ArenaBlock block;  // For one tile of it.
  bool is_input = false;
  int readers = 0;
  bool is_read_by_tiles = true;  // All of it, and in the same way by each reader.
};
std::vector<TileArray> TileArrays(const Instruction& fusion);

// Some of those, with their offsets in an arena.
struct TileMemory {
  std::vector<TileArray> arrays;
  int64_t bytes = 0;
};
TileMemory PackTileArrays(std::vector<TileArray> arrays,
                          absl::FunctionRef<bool(const TileArray&)> is_kept);

}  // namespace hlocc
