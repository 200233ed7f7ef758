// The elementwise work on the scores that a thread has of one slab.
//
// Each op is the shared arithmetic's, but for division in f32. A GPU's own takes a reciprocal,
// corrects the product with it, and branches to a slow way if an operand is extreme, all for each
// quotient. Here the scores that share a divisor share its reciprocal, and one branch serves the
// whole slab.
#pragma once

#include <absl/container/node_hash_map.h>

#include "targets/gpu/kernels/attention_block.h"

namespace hlocc {

// Times this, every f32 is a multiple of the least bf16.
inline constexpr float kScaleOfCutWeights = 0x1p16f;

class SlabTerms {
 public:
  // `is_open` may be null. Where it holds, every mask is known to show the scores.
  SlabTerms(const AttentionBlock& block, IndexExpr slab, llvm::Value* is_open);

  // Before any other call: the sums of each dot, in f32.
  void SetScores(const std::vector<Pairs>& sums);
  const Pairs& Of(const Instruction* inst);
  // Makes an instruction one value for each row.
  void Supply(const Instruction* inst, const Values& rows);
  // With `neutral` for the keys past the end.
  Pairs Within(const Instruction* inst, float neutral);
  // With zeros there, as so many parts that add up to the terms, or if there are several, to
  // kScaleOfCutWeights times them. A pair of 16-bit floats is the bits of one word.
  std::vector<Pairs> Weights(const Instruction* inst, int64_t parts);

 private:
  llvm::Value* Exists(int64_t j);
  Pairs Compute(const Instruction* inst);
  Pairs Given(const Instruction* inst, const IndexExpr& slab);
  Pairs Masked(const Instruction& mask);
  std::vector<Pairs> Cut(Pairs weights, int64_t parts);
  llvm::Value* Word(llvm::Value* pair, ElementType type);
  Pairs Divide(const Pairs& dividends, const Pairs& divisors);
  llvm::Value* AreOrdinary(const Pairs& dividends, const Pairs& divisors);
  llvm::Value* Reciprocal(llvm::Value* divisor);
  Pairs Map(absl::FunctionRef<llvm::Value*(int64_t i, int64_t j)> pair) const;

  const AttentionBlock& block_;
  llvm::IRBuilder<>& b_;
  ElementwiseEmitter& arithmetic_;
  IndexExpr slab_;
  llvm::Value* is_open_;
  absl::node_hash_map<const Instruction*, Pairs> known_;
  absl::flat_hash_map<llvm::Value*, llvm::Value*> reciprocals_;
};

// exp(x - m) for a fold that is rescaled. For a total it takes two instructions. That errs by |x -
// m| roundings, but weighs so much less as that grows that n terms err by under log(n) more of
// them.
llvm::Value* RescaledWeight(const AttentionBlock& block, llvm::Value* exponent);

// Combines the values in pairs, and then those results, and so on.
llvm::Value* FoldInPairs(Values values,
                         absl::FunctionRef<llvm::Value*(llvm::Value*, llvm::Value*)> combine);

}  // namespace hlocc
