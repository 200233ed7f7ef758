// A matrix of attention in shared memory, or a ring of slabs of one. Lines arrive by cp.async, and
// those past the end are zero.
//
// For mma.sync each line is padded. For wgmma it is cut into panels of 128 bytes, which are
// swizzled (product_shared_tile.h).
#pragma once

#include "targets/gpu/kernels/attention_block.h"
#include "targets/gpu/kernels/product_shared_tile.h"

namespace hlocc {

class StagedMatrix {
 public:
  // Takes new shared memory.
  StagedMatrix(const AttentionBlock& block, const Instruction* matrix, int64_t lines,
               int64_t stages);

  const Instruction* matrix() const { return matrix_; }
  ElementType type() const { return matrix_->type(); }
  int64_t lines() const { return lines_; }
  int64_t steps() const;  // Of the tensor cores, along a line.

  llvm::Value* Pointer(const IndexExpr& stage, const IndexExpr& line, const IndexExpr& byte);
  // Starts to copy so many lines from number `part` times that on.
  void Fetch(const IndexExpr& part, const IndexExpr& stage);

 private:
  void Copy(const IndexExpr& part, const IndexExpr& stage, const IndexExpr& line,
            const IndexExpr& vector);

  const AttentionBlock& block_;
  GpuFunction& f_;
  const Instruction* matrix_;
  int64_t lines_;
  int64_t pitch_;  // In bytes.
  llvm::Value* padded_ = nullptr;
  std::optional<SharedTile> panels_;
};

}  // namespace hlocc
