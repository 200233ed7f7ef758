// Bounds on the terms of attention over a whole tile of scores, by interval arithmetic at run time.
//
// A mask is not a pattern to recognize. Where the rows of a tile are 0 to 63 and its keys 64 to
// 127, `row >= key` is false throughout, so a select gives its constant, whose exponential less any
// of the tile's maxima is zero, and so on. Bounds on positions follow from the tile's place, and
// those on arrays from each target's surveys. Where a NaN may arise, nothing is known, and so a row
// that is masked whole, or a NaN under a mask, keeps its tiles from being skipped.
#pragma once

#include "passes/planning/attention_masks.h"
#include "targets/codegen/elements/element_emitter.h"

namespace hlocc {

// Two floats, which are NaN if nothing is known. A pred is 0 or 1, and an integer is known only
// while a float holds it exactly.
struct Bounds {
  llvm::Value* lo;
  llvm::Value* hi;
};
Bounds Union(llvm::IRBuilder<>& b, Bounds x, Bounds y);

// Both are included.
struct Ends {
  IndexExpr lo;
  IndexExpr hi;
};
// Of one of the parts of so many elements into which `size` of them are cut.
Ends EndsOfPart(IndexContext& context, const IndexExpr& number, int64_t length, int64_t size);

class TermBounds {
 public:
  struct Tile {
    IndexExpr batch;
    std::array<Ends, 2> sides;  // The rows and the keys.
  };

  TermBounds(const AttentionForm& form, ElementEmitter& emitter, Tile tile);
  TermBounds(const TermBounds&) = delete;
  virtual ~TermBounds() = default;

  Bounds Of(const Instruction* inst);
  // Whether the terms of every sum are zero, their values finite, and the terms of every maximum
  // far below zero. What is rescaled goes by its maximum.
  llvm::Value* IsHidden();
  // Whether every mask shows all of the scores.
  llvm::Value* IsOpen();

 protected:
  // On the tile's part of an array (MaskSources), or on any more of it.
  virtual Bounds Surveyed(const Instruction* inst, Directions directions) = 0;

  const Tile& tile() const { return tile_; }
  Bounds Unknown(ElementType type = ElementType::kF32);
  llvm::Value* Real(double value);

 private:
  using Operation = absl::FunctionRef<llvm::Value*(const Values&)>;

  // The greatest in the tile's lines of a matrix.
  llvm::Value* Magnitude(const Instruction* matrix, Directions directions);
  Bounds Compute(const Instruction& inst);
  Bounds OfGiven(const Instruction& given);
  Bounds OfComparison(const Instruction& compare, Bounds x, Bounds y);
  Bounds OfArithmetic(const Instruction& inst, const std::vector<Bounds>& operands);
  Bounds AtCorners(const std::vector<Bounds>& operands, Operation operation);
  Bounds Converted(Bounds bounds, ElementType type);
  Bounds Choose(llvm::Value* condition, Bounds on_true, Bounds on_false);

  const AttentionForm& form_;
  ElementEmitter& emitter_;
  llvm::IRBuilder<>& b_;
  ElementwiseEmitter& arithmetic_;
  Tile tile_;
  absl::flat_hash_map<const Instruction*, Bounds> known_;
};

// What is taken from terms whose maximum so far is this. While all of them are -inf, they must
// weigh nothing.
llvm::Value* ShiftFor(llvm::IRBuilder<>& b, llvm::Value* maximum);
// In each lane, whether no term up to `bound` would change that maximum, nor, if it `rescales`, a
// sum of exponentials.
llvm::Value* IsOutweighed(llvm::IRBuilder<>& b, llvm::Value* bound, llvm::Value* maximum,
                          bool rescales);

}  // namespace hlocc
