// The part of tuning.h that is about convolutions and other windows on images.
#pragma once

#include "targets/cpu/planning/tuning.h"

namespace hlocc::cpu_tuning {

// Loops: the neighbours whose windows overlap, and the operands of a concatenate that share their
// loads, are side by side too. The latter must be left with this part of their loads.
inline constexpr int64_t kMaxSlidingRows = 8;  // Of a short window, which is all unrolled.
inline constexpr int64_t kSpareSlidingRegisters = 2;
inline constexpr int64_t kMaxSlidingSize = 640;
inline constexpr int64_t kMaxSharingPieces = 6;
inline constexpr int64_t kMaxSizeOfPieces = 1200;
inline constexpr double kLoadsLeftByPieces = 0.75;

// With fewer channels than this, vectors run along the rows of a planar image.
inline constexpr int64_t kMinChannelsInLanes = 8;
// With this many in and out, a test for padding at each pixel is cheaper than a padded copy.
inline constexpr int64_t kMinChannelsToTestPadding = 32;
// A tile of one vector, as for few channels, loads less if it is this tall.
inline constexpr int64_t kMaxEvenTileRows = 16;
inline constexpr int64_t kRegistersForPanelVector = 8;  // The tile's rows, and what it loads.
// Winograd's method: what a core reads from memory in a cycle, the cost of a vector at one point,
// and that of weights in such vectors. It must be clearly cheaper, since its weights are larger.
inline constexpr double kStreamedBytesPerCycle = 8;
inline constexpr double kCyclesOfTransformedVector = 4;
inline constexpr double kTransformsOfWeights = 3;
inline constexpr double kGainOfWinograd = 0.9;

// Tiles of products that read their weights in place. Weights of up to this part of the
// second-level cache stay in it, and need fewer rows, and smaller arrays, than those that each tile
// fetches again.
struct TilesOfWeights {
  double min_caches;  // The size of the largest array.
  int64_t min_rows;
};
inline constexpr int64_t kMaxShallowBytes = 1024;  // Of the depth of a convolution that gains.
inline constexpr double kWorkOfStoredByte = 8;     // In the units of Footprint.
inline constexpr double kCachedWeightsShare = 0.6;
inline constexpr TilesOfWeights kTilesOfCachedWeights = {0.5, 12};
inline constexpr TilesOfWeights kTilesOfFetchedWeights = {3, 28};

}  // namespace hlocc::cpu_tuning
