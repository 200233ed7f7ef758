// Tile fusion runs a chain of kernels a tile at a time, so that what passes between them stays in a
// processor's cache or a thread block's shared memory. Softmax is a maximum, an exponential, a sum
// and a division, each a pass over memory; as one loop over tiles of rows it reads its input once.
//
// A kernel joins the run that produced its operand if some dimensions can be cut in all of them
// (tiling.h), and the target finds a good size for the tiles.
#pragma once

#include "passes/planning/tiling.h"

namespace hlocc {

struct TileRun {
  struct Member {
    Instruction* inst;
    TileMap map;
    Dims dims;  // The dimension of its iteration space that each loop of the run cuts.

    // Calls `visit` with each array that it touches, and the dimensions that the loops cut.
    void ForEachArray(absl::FunctionRef<void(const Shape&, const Dims&)> visit) const;
  };

  std::vector<Member> members;
  Dims tiles;              // How many there are along each loop.
  int64_t tile_bytes = 0;  // What a tile costs, as the target counts it.

  size_t loops() const { return members[0].dims.size(); }
  int64_t LoopSize(size_t loop) const { return members[0].map.sizes[members[0].dims[loop]]; }
  void DropLoop(size_t loop);
  // One tile of a space whose dimensions `cut` the loops cut.
  Dims TileSizes(Dims sizes, const Dims& cut) const;
  int64_t TileBytes(const Shape& shape, const Dims& cut) const;
  // Cuts a loop's tiles by the smallest factor that divides them. False if they have one row.
  bool Refine(size_t loop);
};

struct TilingPolicy {
  int64_t min_bytes = 0;  // A kernel whose arrays are all smaller starts no run.
  // Sets the tiles of `run`, which is `before` and one more kernel. Returns whether it is better.
  std::function<bool(const TileRun& before, TileRun& run)> choose_tiles;
};

absl::StatusOr<bool> FuseTiles(Module& module, const TilingPolicy& policy);

}  // namespace hlocc
