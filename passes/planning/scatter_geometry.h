// Where the updates of a scatter go.
#pragma once

#include "lib/analysis/kernel.h"

namespace hlocc {

class ScatterGeometry {
 public:
  explicit ScatterGeometry(const Instruction& scatter);

  const Dims& update_sizes() const { return scatter_.operands().back()->dims(); }
  const Instruction* indices() const { return scatter_.operand(scatter_.operand_count() / 2); }
  // The dimensions of the updates that pick an index vector.
  Dims BatchDims() const { return OtherDims(std::ssize(update_sizes()), window_dims_); }
  // The dimensions of the updates in which two that go to the same element can differ.
  Dims CollidingDims() const;
  // Those that pick an index vector, and a batch of the operand too.
  Dims BatchingDims() const;

  // An element of each array of updates.
  std::vector<Element> UpdatesAt(const Index& point) const;

  // The element of the operand that an update goes to. `start` gives the index vector's component
  // at an index, whose window fits if it lies in [0, limit].
  Index Target(const Index& point,
               absl::FunctionRef<IndexExpr(const Index& index, int64_t limit)> start) const;

 private:
  const Instruction& scatter_;
  const Dims& window_dims_;
  Dims windowed_;  // The operand's dimension for each of those.
};

}  // namespace hlocc
