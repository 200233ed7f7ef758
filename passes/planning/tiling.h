// How a chain of kernels runs a tile at a time.
//
// Each loop of the chain cuts one dimension of every kernel. It counts the points of the kernel
// that has the fewest, in tiles of one length. The last tile moves back to end with the loop, so
// all have the same code. Going from readers to writers, each kernel then computes its own share
// and whatever else its readers reach (tile_map.h): a stencil's halo, or the rows that a stride
// passes over. Where tiles overlap, they write the same bits.
//
// The last loop may cut the depth of products that nothing in the chain reads. It is then
// *carried*: its tiles run in order, and those products keep their sums from one to the next.
#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <vector>

#include "lib/analysis/arena.h"
#include "passes/planning/region.h"
#include "passes/planning/tile_map.h"

namespace hlocc {

// The kernels of a tile fusion, in order. Any other instruction has none.
std::vector<Instruction*> TileMembers(const Instruction& inst);

// The kernel that wrote an operand: itself, or the one that it is an element of.
const Instruction* Producer(const Instruction* operand);

// An array that a kernel writes: the kernel, and the number of the leaf.
using Leaf = std::pair<const Instruction*, int64_t>;
Leaf LeafOf(const Instruction* array, int64_t leaf = 0);

// What a tile that starts at point p of a loop covers of a dimension: `length` indices from
// scale * p + offset, moved to lie inside it.
struct Span {
  int64_t scale = 1;
  int64_t offset = 0;
  int64_t length = 0;

  bool operator==(const Span&) const = default;
};

// How the loops cut an iteration space or an array.
struct Cut {
  Dims sizes;
  Dims dims;  // By loop. For an array, kNoDimension where a tile reaches all of it.
  std::vector<Span> spans;

  bool operator==(const Cut&) const = default;
  bool IsCutByAll() const { return !Contains(dims, kNoDimension); }
  Dims TileSizes() const;
  // How many of a tile's elements are consecutive in the array. Nothing if the tile is all of it.
  std::optional<int64_t> RunLength() const;
  // The tile that starts at these points of the loops.
  Region At(IndexContext& context, const Index& starts) const;
};

class Tiling {
 public:
  struct Member {
    Instruction* inst;
    TileMap map;
    Cut cut;

    bool IsCarried() const { return Contains(cut.dims, map.depth_dim); }
    Cut OfOutputs() const;
    Cut OfOperand(int64_t i) const;
    // Those of its result, in the tile that starts there.
    Region PointsAt(IndexContext& context, const Index& starts) const;
  };

  // Kernels in their order, with no loops yet.
  explicit Tiling(std::vector<Member> members);
  // Nothing unless the fusion's plans describe a tiling that gives the results of its body.
  static std::optional<Tiling> Of(const Instruction& fusion);

  // Adds a loop of one tile that cuts these dimensions of the members, if it can.
  bool AddLoop(const Dims& dims);
  // The dimensions for a loop that cuts `dim` of the first member, or none.
  std::optional<Dims> Follow(int64_t dim) const;
  void DropLoop(size_t loop);
  void SetLength(size_t loop, int64_t length);

  const std::vector<Member>& members() const { return members_; }
  size_t loops() const { return tile_.size(); }
  const Dims& tile() const { return tile_; }
  int64_t extent(size_t loop) const { return extents_[loop]; }
  Dims Counts() const;  // Of the tiles along each loop.
  bool IsCarried() const;
  int64_t IndependentTiles() const;
  // Whether a tile of the carried loop is short enough to be one block of a product's depth.
  bool KeepsSumsAccurate() const;
  // All the work of the tiles, over that of the kernels on their own.
  double Redundancy() const;

  // Whether some of what is so cut lies in several tiles.
  bool Overlaps(const Cut& cut) const;

  // Where a tile starts along each loop, given its numbers.
  Index Starts(IndexContext& context, const Index& numbers) const;

 private:
  struct Edge {
    size_t writer;
    size_t reader;
    int64_t operand;
  };

  std::optional<Dims> Scales(const Dims& dims, size_t base) const;

  std::vector<Member> members_;
  std::vector<Edge> edges_;  // By reader.
  Dims extents_;
  Dims tile_;
};

// An array that the kernels of a tile fusion touch.
struct TileArray {
  Leaf leaf;  // For an input, the fusion's parameter.
  ElementType type;
  Cut cut;
  ArenaBlock block;  // For one tile of it.
  bool is_input = false;
  bool is_output = false;
  int readers = 0;
  bool is_read_by_tiles = true;  // All of it, and in the same way by each reader.
};
std::vector<TileArray> TileArrays(const Instruction& fusion, const Tiling& tiling);

// Some of those, with their offsets in an arena.
struct TileMemory {
  std::vector<TileArray> arrays;
  int64_t bytes = 0;
};
TileMemory PackTileArrays(std::vector<TileArray> arrays,
                          absl::FunctionRef<bool(const TileArray&)> is_kept);

}  // namespace hlocc
