// Writes some folds of a score space as one fusion of the form of attention_form.h.
//
// The scores, and the work on them, are copied into each fusion that needs them, with the axes in
// the form's order. Reshapes and transposes move outwards, to the arrays that are read and written.
// A mask or a bias that is cheap to compute from positions or small arrays comes along.
#pragma once

#include "passes/kernels/score_space.h"

namespace hlocc {

// A fold, and how it runs.
struct SweptFold {
  const ScoreSpace::Fold* fold;
  // For a product whose division by the sum of its weights comes last: those weights, and that sum.
  const Instruction* weights = nullptr;
  const Instruction* total = nullptr;
};

// The type of the matrices of each dot. Weights that are in f32 stay so.
using OperandTypes = absl::flat_hash_map<const Instruction*, ElementType>;

// Each instruction that the fusion stands for, with what replaces it. The new instructions are at
// the end of the computation. Empty if the fusion would be too large.
std::vector<std::pair<Instruction*, Instruction*>> AddSweep(IndexContext& context,
                                                            const ScoreSpace& space,
                                                            const OperandTypes& types,
                                                            std::span<const SweptFold> folds);

// What is left of an operand without the ops that rearrange it, or widen it to f32.
const Instruction* NarrowSource(const Instruction* inst);

}  // namespace hlocc
