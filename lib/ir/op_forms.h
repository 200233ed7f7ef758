// What the attributes of a few involved ops amount to. The evaluator and the passes that expand
// these ops both read them through this file.
#pragma once

#include <cstdint>

#include "lib/ir/module.h"

namespace hlocc {

// An array's dimensions in the order that its layout stores them, slowest first.
Dims PhysicalOrder(const Shape& array);

// The bits that an element takes up when `bitcast` or `bitcast-convert` regroups them.
inline int StorageBits(ElementType type) { return type == ElementType::kPred ? 8 : BitWidth(type); }

// Gather and scatter both pair a window of an operand with each start index of an index array. The
// windows lie side by side in one more array: a gather's result, or a scatter's updates.
struct IndexedWindows {
  explicit IndexedWindows(const Instruction& gather_or_scatter);

  Dims window_dims;          // In the array of windows, those that run within one window.
  Dims operand_window_dims;  // The operand's dimensions that they stand for.
  Dims position_dims;        // In the array of windows, those that say which window.
  Dims index_dims;           // The index array's dimensions that they stand for.
  Dims start_dims;           // The operand dimension that each component of an index starts.
  Dims operand_batch_dims;   // These start at the window's position...
  Dims batch_positions;      // ...along these, which count into position_dims.
  int64_t index_vector_dim;
  Dims sizes;  // Of a window, for each dimension of the operand.
};

// A ragged dot cuts one dimension of its left operand into consecutive groups.
struct RaggedDotForm {
  explicit RaggedDotForm(const Instruction& ragged_dot);

  enum Mode : uint8_t {
    kRows,         // Each group of rows is multiplied by its own slice of the right operand.
    kContracting,  // Each group gives its own product; they stack along the result's dimension 0.
    kBatch,        // An ordinary dot.
  };

  Mode mode;
  int64_t ragged_dim;
  // The dimensions of the left operand that the leading dimensions of the group sizes stand for.
  Dims size_dims;
  // Where the ragged dimension and size_dims appear in what is masked: the result for kRows and the
  // right operand for kContracting.
  int64_t other_ragged_dim = 0;
  Dims other_size_dims;
  // Those of one group's dot, whose right operand has no group dimension.
  std::vector<Attribute> dot_attributes;
};

// Threefry gives two 32-bit words at a time, which become neighbours along this dimension of an
// array of at least rank one: the first of even size, or else the first of the largest size.
int64_t ThreefryPairDim(const Dims& sizes);

// `rng` draws one block of Philox under this key for each element. The low half of the counter
// starts each run at zero, and the high half is the run's stream. `rng-get-and-update-state` reads
// both.
inline constexpr uint64_t kRngKey = 0x686c6f6363726e67;

}  // namespace hlocc
