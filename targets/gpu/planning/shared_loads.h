// Folds that would read the same data several times, because different threads need it, are given
// to one thread instead. It then loads, and unpacks, each element once.
//
// - The rows of a product with up to four of them all need each weight. So do the three components
//   of a force need each distance.
// - Several steps of one fold need each word of packed weights. They may be neighbours, or lie a
//   fixed distance apart, as when the low nibbles of a block come before its high ones.
#pragma once

#include "lib/analysis/kernel.h"

namespace hlocc {

struct SharedLoads {
  Dims rows;            // The dimensions of the result that a thread takes whole.
  int64_t strands = 1;  // The steps that share a word,
  int64_t spacing = 1;  // and the distance between them.

  // `point`, which is 0 in those dimensions, in each row of a result of `sizes`.
  std::vector<Index> InEachRow(const Index& point, const Dims& sizes) const;
  // A fold has `strands` times fewer words than steps.
  IndexExpr Step(IndexContext& context, const IndexExpr& word, int64_t strand) const;
};

// For a loop kernel.
SharedLoads FindSharedLoads(const Kernel& kernel);

// What a fold reads at these of its steps, which are numbered in row-major order.
std::vector<Element> InputsOfSteps(IndexContext& context, const Instruction& fold,
                                   std::span<const IndexExpr> steps);

}  // namespace hlocc
