// What decides whether a mask hides a tile of attention's scores (attention_form.h). A kernel that
// skips such tiles surveys these arrays for their least and greatest elements.
#pragma once

#include <array>

#include "passes/planning/attention_form.h"

namespace hlocc {

// What one dimension of an array runs along.
enum class Along : uint8_t { kNothing, kRows, kKeys, kWidth };

// What the second and third dimensions of a given, or of a matrix, run along.
using Directions = std::array<Along, 2>;
inline constexpr Directions kRowMatrix = {Along::kRows, Along::kWidth};
inline constexpr Directions kKeyMatrix = {Along::kKeys, Along::kWidth};
Directions DirectionsOf(const Instruction* given);

// Where an element of a given or a matrix lies in the array that it comes from. For an iota, its
// value.
IndexExpr SourceAddress(IndexContext& context, const Instruction* inst, const Index& index);
// Whether the neighbours of its elements in memory lie along dimension 1, rather than 2.
bool RunsDownColumns(const Instruction* inst);

struct MaskSources {
  struct Array {
    const Instruction* inst;
    Directions directions;
    bool operator==(const Array&) const = default;
  };

  static MaskSources Of(const AttentionForm& form);

  std::vector<Array> arrays;  // Whose bounds may show that the terms of a tile change nothing.
  // Whether there is something like a mask: a choice, or a bias, that differs from tile to tile.
  bool has_mask = false;
};

}  // namespace hlocc
