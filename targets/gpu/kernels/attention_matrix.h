// A matrix of attention in shared memory, and its products on tensor cores.
//
// Lines arrive by cp.async, and those past the end are zero. The sums that mma.sync leaves in a
// thread's registers are, two squares at a time, just what it takes as its left operand. So weights
// go from one product into the next without passing through memory.
#pragma once

#include "targets/gpu/kernels/attention_block.h"

namespace hlocc {

class StagedMatrix {
 public:
  // Takes new shared memory.
  StagedMatrix(const AttentionBlock& block, const Instruction* matrix, int64_t lines,
               int64_t stages);

  const Instruction* matrix() const { return matrix_; }

  // Starts to copy so many lines from number `part` times that on.
  void Fetch(const IndexExpr& part, const IndexExpr& stage);
  // Of a matrix for the rows: loads the warp's part, for all later products in this scope.
  void Hold();

  // Of a matrix for the keys: the products of its lines with the warp's of `rows`.
  Pairs Scores(StagedMatrix& rows, const IndexExpr& stage);
  // Adds the product of the weights (SlabTerms::Weights) with its lines.
  void Accumulate(const Pairs& weights, const IndexExpr& stage, Pairs& sums);

 private:
  llvm::Value* Pointer(const IndexExpr& stage, const IndexExpr& line, const IndexExpr& byte);
  Values LoadSquares(llvm::Value* pointer, bool transposed);
  Values RowFragment(int64_t pair, int64_t step);
  llvm::Value* ToTf32(llvm::Value* value);
  void Mma(const Values& left, llvm::ArrayRef<llvm::Value*> right, llvm::Value*& upper,
           llvm::Value*& lower);

  const AttentionBlock& block_;
  GpuFunction& f_;
  llvm::IRBuilder<>& b_;
  const Instruction* matrix_;
  const int64_t lines_;
  const int64_t pitch_;  // In bytes.
  const int64_t steps_;  // Of the tensor cores, along a line.
  const bool is_tf32_;
  llvm::Value* base_;
  Index lane_;  // For ldmatrix: the two bits of the square that it points into, and its line.
  std::vector<Values> held_;
};

}  // namespace hlocc
