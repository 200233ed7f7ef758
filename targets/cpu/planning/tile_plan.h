// A tile fusion on a CPU keeps a tile of each array that only its kernels use in the worker's
// scratch.
#pragma once

#include "passes/planning/tiling.h"

namespace hlocc {

TileMemory WorkerTileMemory(const Instruction& fusion, const Tiling& tiling);

}  // namespace hlocc
