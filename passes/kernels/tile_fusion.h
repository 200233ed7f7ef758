// Tile fusion runs a chain of kernels a tile at a time, so that what passes between them stays in a
// processor's cache or a thread block's shared memory. Softmax is a maximum, an exponential, a sum
// and a division, each a pass over memory; as one loop over tiles of rows it reads its input once.
//
// A kernel joins the runs that produced its operands if some dimensions can be cut in all of their
// kernels (tiling.h), and the target finds a good size for the tiles.
#pragma once

#include "passes/planning/tiling.h"

namespace hlocc {

// Calls `visit` with each array that a kernel touches in full.
void ForEachArray(const Tiling::Member& member,
                  absl::FunctionRef<void(ElementType, const Cut&)> visit);
// The most bytes in a tile of any array that every loop cuts.
int64_t LargestTile(const Tiling& tiling);

// Halves a loop's tiles, roughly, for as long as `wants_more` holds and each step `is_good`.
void RefineTiles(Tiling& tiling, size_t loop, absl::FunctionRef<bool()> wants_more,
                 absl::FunctionRef<bool()> is_good);

struct TilingPolicy {
  int64_t min_bytes = 0;  // A kernel whose arrays are all smaller starts no run.
  bool may_carry = false;
  // Sets the lengths of tiles, and returns whether they are worth having. Without the last kernel,
  // the largest had `bytes_before`, or 0 if there were none.
  std::function<bool(Tiling& tiling, int64_t bytes_before)> choose_tiles;
};

absl::StatusOr<bool> FuseTiles(Module& module, const TilingPolicy& policy);

}  // namespace hlocc
