// What a run takes and gives: flat lists of arrays. Tuples are flattened depth first, and tokens
// left out.
#pragma once

#include <vector>

#include "lib/ir/module.h"

namespace hlocc {

struct EntryArrays {
  explicit EntryArrays(const Module& module);

  std::vector<Shape> arguments;
  std::vector<Shape> results;
  // For each argument, the result that it may be donated to (`input_output_alias`), or -1.
  std::vector<int> donated_to;
};

// The leaves of `shape` that are arrays.
std::vector<Shape> ArrayLeaves(const Shape& shape);
std::vector<Literal> ArraysIn(const Literal& value);

}  // namespace hlocc
