// A transpose reads along one dimension and writes along another, so a plain loop wastes most of
// each sector on one side. A tile of it therefore passes through shared memory.
#pragma once

#include "targets/gpu/planning/gpu_request.h"

namespace hlocc {

// Dimensions of the result that are contiguous on one side, walked as one.
struct TransposeAxis {
  Dims dims;  // Major first.
  int64_t size = 1;
  int64_t tile = 1;

  int64_t Tiles() const { return CeilDiv(size, tile); }
};

struct TransposeLayout {
  std::vector<const Instruction*> transposes;  // They share one walk.
  TransposeAxis read;
  TransposeAxis write;

  // Of a tile in shared memory. Its rows are an odd number of words apart, so that neither way of
  // walking it meets a bank twice.
  Dims SharedSizes(ElementType type) const;
  // Whether both sides, and their tiles, are whole vectors of so many lanes.
  bool HasVectors(int64_t lanes) const;
};

// Nothing unless the loop kernel has a transpose that gains from a tile. `tile` is a plan's, or
// empty to choose one.
std::optional<TransposeLayout> LayOutTranspose(const Kernel& kernel, const Dims& tile);

}  // namespace hlocc
