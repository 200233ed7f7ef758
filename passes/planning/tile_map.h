// Which part of each array a kernel touches, when it runs on a part of its iteration space.
#pragma once

#include <optional>
#include <vector>

#include "passes/planning/kernel_kind.h"

namespace hlocc {

inline constexpr int64_t kNoDimension = -1;

// Point i along some dimension reads only these indices of an array's `dim`, as far as it has them:
// scale * i plus any of the offsets.
struct Reach {
  int64_t dim = kNoDimension;
  int64_t scale = 1;
  IndexRange offsets;

  int64_t Length(int64_t points) const {
    return scale * (points - 1) + offsets.hi - offsets.lo + 1;
  }
  bool IsExact() const { return scale == 1 && offsets.lo == 0 && offsets.hi == 0; }
};

// By dimension of the iteration space.
struct TileMap {
  Dims sizes;
  // The last of them, if that is the depth of a matrix product rather than one of its result.
  int64_t depth_dim = kNoDimension;
  std::vector<std::vector<Reach>> operands;  // [operand][dimension]
  Dims outputs;            // The dimension of theirs that has the very same index, or kNoDimension.
  bool is_update = false;  // Its points and `outputs` are then those of the window that it writes.
  bool has_fold = false;
  bool has_borders = false;
  double work = 0;  // Of the whole kernel, in the units of Footprint.
  // A product packs its right side again for every tile of rows, so those tiles should be tall.
  Dims product_rows;
  Dims product_columns;
  int64_t depth_bytes = 0;  // Of one row or column, packed.
};

// What a dynamic-update-slice needs to write this point of its window.
std::vector<Element> UpdateElements(const Instruction& update, const Index& point);

// Nothing unless the kernel is a loop, a product, a running total, or an update that does not
// read its own array.
std::optional<TileMap> MapTiles(const Instruction& kernel);

}  // namespace hlocc
