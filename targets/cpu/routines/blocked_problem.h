// What a blocked routine is told, and the sizes on which it and its planner must agree.
//
// Such a routine does one `part` of one `step` of its problem. The parts of a step may run in any
// order or at the same time, and the next step starts when all have ended. Each takes
//
//   operands..., results..., const BlockedProblem*, char* shared, char* own, step, part
//
// where `shared` is the problem's workspace, which lasts through the steps, and `own` is the
// worker's. What a part computes depends only on the problem, so threads change no bit.
// The first result may be the very memory of the last operand, except for orgqr.
#pragma once

#include "targets/cpu/routines/layout.h"
#include "targets/cpu/routines/matrix_problem.h"

namespace hlocc::routines {

// A tile of sums is this many vectors high, and so is a panel of the operand that it loads.
inline constexpr int kTileVectors = 3;
inline constexpr int64_t kPanelBytes = kTileVectors * kWidestVectorBytes;
// The columns of a panel that is packed on the way, which fits the first-level cache.
inline constexpr int64_t kPackedDepth = 128;
// So many columns are factored one by one, between products.
inline constexpr int64_t kNarrowColumns = 8;
// The most of a QR whose parts share the rows of each reflection.
inline constexpr int64_t kThinColumns = 16;

// The distance between the columns of a buffer, in every version. It is an odd number of lines of
// the cache, so that a row is spread over all its sets.
constexpr int64_t Pitch(int64_t rows, uint32_t element_bytes) {
  const uint64_t lines = static_cast<uint64_t>(rows * element_bytes - 1) / kWidestVectorBytes + 1;
  return rows == 0 ? 0 : static_cast<int64_t>(lines | 1) * (kWidestVectorBytes / element_bytes);
}

// For a block of reflections (blocked_qr.cc).
constexpr int64_t JoinedBytes(int64_t count, uint32_t element_bytes) {
  return 2 * Pitch(count, element_bytes) * count * element_bytes;
}

struct BlockedProblem : MatrixProblem {
  int64_t block = 0;   // The columns that a step factors, or the reflections that it joins.
  int64_t blocks = 0;  // How many of those there are.
  int64_t grain = 0;   // The columns or the rows of a part.
  int64_t parts = 1;
  int64_t chunk = 0;  // The rows of a part of a tall matrix. The end ones may have more.
  int64_t chunks = 0;

  // In bytes. Each workspace starts with one array, and may have a second here.
  int64_t shared_offset = 0;
  int64_t own_offset = 0;
  int64_t panels_bytes = 0;  // Of the rows below the first block, once packed.
};

}  // namespace hlocc::routines
