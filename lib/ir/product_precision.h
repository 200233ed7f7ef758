// In which types a dot or a convolution multiplies and sums. The evaluator and the pass
// expand-precision both read an `algorithm` through this file.
#pragma once

#include "lib/ir/module.h"

namespace hlocc {

// An operand is rounded to `operand_type`, or else split into several parts of that type whose sum
// comes close to it. Each part but the last is what is left of the operand, cut short.
struct DotAlgorithmInfo {
  // Whether part `i` of one operand is multiplied by part `j` of the other. Part 0 is the largest.
  bool Multiplies(int i, int j) const { return has_all_products || i + j < parts; }
  // The bits of an f32 that one part has room for.
  uint32_t part_mask() const { return is_tf32 ? 0xffffe000 : 0xffff0000; }

  DotAlgorithm name;
  DotAlgorithm name_for_parts;  // The algorithm of the product of two parts.
  ElementType operand_type;
  bool is_tf32 = false;  // An f32 with kTf32MantissaBits.
  int parts = 1;
  bool has_all_products = false;
  bool takes_only_f8 = false;
};

inline constexpr int kTf32MantissaBits = 10;

// Null if there is none, or if the numbers are complex and so keep their own precision.
const DotAlgorithmInfo* AlgorithmOf(const Instruction& product);
// An error if the product's algorithm means nothing for its types.
absl::Status CheckAlgorithm(const Instruction& product);

// The type of the sum that is converted to `result`. It is `result` itself, unless that is of a
// poorer kind than an operand: a pred, an integer for floats, or a real for complex numbers.
ElementType ProductType(ElementType lhs, ElementType rhs, ElementType result);

}  // namespace hlocc
