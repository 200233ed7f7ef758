// Which of the machine's multiply instructions (multiply_instructions.h) a product can use.
#pragma once

#include <optional>
#include <vector>

#include "lib/ir/kernel_plan.h"
#include "targets/host/cpu_features.h"
#include "targets/host/multiply_instructions.h"

namespace hlocc {

// An instruction, and the way round that it takes a product's operands.
struct Multiplier {
  const MultiplyInstruction* instruction;
  ElementType sum;
  bool is_swapped = false;
  // A few columns of floats fill a vector if each gets this many lanes, for as many steps.
  int spread = 1;

  int steps() const { return instruction->steps * spread; }
  // The type in which it takes an operand of the product.
  ElementType TypeOf(int operand) const {
    return instruction->steps == 1 ? sum
                                   : instruction->operands[is_swapped ? 1 - operand : operand];
  }
  bool TakesBf16() const { return TypeOf(0) == ElementType::kBF16; }
  // The type of a packed operand, which has the bits of those.
  ElementType PackedType(int operand) const {
    return TakesBf16() ? ElementType::kU16 : TypeOf(operand);
  }
  // Those of one row or column that it takes at once.
  int64_t GroupBytes() const { return int64_t{steps()} * ByteWidth(TypeOf(0)); }
  // What to compare for a run of so many steps. The last group is filled with zeros.
  double Cost(int64_t depth) const;
};

// Those that give the product's sums, whatever its operands hold. The last is the plain
// multiply-add.
std::vector<Multiplier> MultipliersOf(const Instruction& product, const CpuFeatures& features);
// Those of them that take every value of its operands' types, in vectors of at most `lanes`.
std::vector<Multiplier> ExactMultipliersOf(const Instruction& product, const CpuFeatures& features,
                                           int64_t lanes);
// The steps that the quickest takes, if they cut the last dimension of the depth evenly. Else 1.
int64_t StepsInGroup(const Instruction& product, const CpuFeatures& features);
// The one for pairs of bf16, if both operands are that or are widened from it.
std::optional<Multiplier> Bf16Multiplier(const Instruction& product, const CpuFeatures& features,
                                         int64_t lanes);
// The `spread` that wastes few of so many `lanes`, or 1.
int SpreadOverDepth(int64_t rows, int64_t columns, int64_t depth, int64_t lanes);
// The one that takes `plan.steps`.
std::optional<Multiplier> FindMultiplier(const Instruction& product, const CpuFeatures& features,
                                         const ProductPlan& plan);

}  // namespace hlocc
