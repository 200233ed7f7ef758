// Finds all that a program does with one matrix of scores, if that is only to fold it away.
//
// The search starts at a dot, and gives each of its dimensions a variable: an axis. It follows the
// result through elementwise ops, reshapes and transposes, and so knows at which index each of
// these members has the element of a given score. It takes in any other dot over the same axes that
// meets them, as that of the output's gradient and the values does. Every other user must be a sum,
// a maximum or a product along all the axes of one side, the queries' or the keys'.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "lib/analysis/kernel.h"
#include "lib/ir/rewrite.h"

namespace hlocc {

// Variables that count as one dimension, the major first.
using Axes = Index;
Dims SizesOf(const Axes& axes);

struct ScoreSpace {
  // An operand of a dot, with a vector for each point of the batch and of one side.
  struct Matrix {
    Instruction* dot;
    int operand;
    Index index;
    IndexExpr column;  // The variable that runs along the vector.

    Instruction* inst() const { return dot->operand(operand); }
    int64_t width() const { return column.Range().hi + 1; }
  };
  struct Fold {
    Instruction* inst;
    Instruction* terms;
    int side;     // Whose axes it keeps.
    Index index;  // Of its result.
    Opcode op = Opcode::kAdd;
    std::optional<Matrix> values;  // Of a product.
  };

  // Nothing if the scores have any other use, or are too many ops away from their folds.
  static std::optional<ScoreSpace> Find(IndexContext& context, const Users& users,
                                        Instruction* dot);

  int64_t extent(int side) const { return Product(SizesOf(sides[side])); }

  Axes batch;
  // The longest axis comes first, so that positions ascend along a side of grouped heads.
  std::array<Axes, 2> sides;
  absl::flat_hash_map<const Instruction*, Index> members;
  // The dots among those, each with its matrix for each side.
  absl::flat_hash_map<const Instruction*, std::array<Matrix, 2>> scores;
  std::vector<Fold> folds;  // In the order of the computation.
};

// An array whose element `index` is a different one for each value of the axes, as one with a
// dimension for each of the `groups` of those. And the reverse, for an array of these `sizes`.
Instruction* Arrange(Builder& b, Instruction* array, const Index& index,
                     std::span<const Axes> groups);
Instruction* Restore(Builder& b, Instruction* arranged, const Dims& sizes, const Index& index,
                     std::span<const Axes> groups);

}  // namespace hlocc
