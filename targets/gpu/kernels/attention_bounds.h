// Bounds on the terms of attention over a whole tile of scores, by interval arithmetic at run time.
//
// A mask is not a pattern to recognize. Where the rows of a tile are 0 to 63 and its keys 64 to
// 127, `row >= key` is false throughout, so a select gives its constant, whose exponential less any
// of the tile's maxima is zero, and so on. Bounds on positions follow from the tile's place, and
// those on arrays from the surveys (attention_plan.h). Where a NaN may arise, nothing is known, and
// so a row that is masked whole, or a NaN under a mask, keeps its slabs from being skipped.
#pragma once

#include "targets/gpu/kernels/attention_block.h"

namespace hlocc {

// Two floats, which are NaN if nothing is known. A pred is 0 or 1, and an integer is known only
// while a float holds it exactly.
struct Bounds {
  llvm::Value* lo;
  llvm::Value* hi;
};

class TileBounds {
 public:
  TileBounds(const AttentionBlock& block, IndexExpr slab);

  Bounds Of(const Instruction* inst);
  // Whether the terms of every sum are zero, their values finite, and the terms of every maximum
  // far below zero. What is rescaled goes by its maximum.
  llvm::Value* IsHidden();
  // Whether every mask shows all of the scores.
  llvm::Value* IsOpen();

 private:
  using Operation = absl::FunctionRef<llvm::Value*(const Values&)>;

  // The greatest in the tile's lines of a matrix.
  llvm::Value* Magnitude(const Instruction* matrix, Directions directions);
  Bounds Compute(const Instruction& inst);
  Bounds OfGiven(const Instruction& given);
  Bounds Surveyed(const Instruction* inst, Directions directions);
  Bounds OfComparison(const Instruction& compare, Bounds x, Bounds y);
  Bounds OfArithmetic(const Instruction& inst, const std::vector<Bounds>& operands);
  Bounds AtCorners(const std::vector<Bounds>& operands, Operation operation);
  Bounds Converted(Bounds bounds, ElementType type);
  Bounds Choose(llvm::Value* condition, Bounds on_true, Bounds on_false);
  Bounds Unknown(ElementType type = ElementType::kF32);
  llvm::Value* Real(double value);

  const AttentionBlock& block_;
  llvm::IRBuilder<>& b_;
  ElementwiseEmitter& arithmetic_;
  IndexExpr slab_;
  absl::flat_hash_map<const Instruction*, Bounds> known_;
};

// Emits the launch that fills the tables, if there are any.
void EmitSurveys(GpuJob& job, const AttentionLayout& layout);

}  // namespace hlocc
