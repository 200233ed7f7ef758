// Fetches the slabs of one side of a product with the copy engine, which swizzles them and fills in
// zeros past the ends of the matrix.
//
// The engine finds the array through a tensor map. Each block makes its own, so a launch has only
// plain pointers. The map has the two dimensions of a matrix, and a third of 16-byte steps through
// the whole array, by which any batch or dynamic slice is reached.
#pragma once

#include "targets/gpu/kernels/product_block.h"
#include "targets/gpu/planning/group_plan.h"

namespace hlocc {

class BulkCopier {
 public:
  BulkCopier(GpuFunction& f, const ProductMatrices& matrices, const GroupProductPlan& plan,
             int side, SharedTile& ring);

  // For one whole warp, which drafts it in the ring.
  void MakeMap(const IndexExpr& lane);
  // For the thread that fetches, after a barrier.
  void AcquireMap();
  // `barrier` is the address of the one that counts the bytes.
  void Fetch(const ProductBlock& block, const IndexExpr& slab, const IndexExpr& stage,
             llvm::Value* barrier);

 private:
  const ArrayRef& input() const { return f_.emitter().input(&matrices_.Source(side_)); }
  int64_t BoxLines() const { return operand_.along_depth ? plan_.tile(side_) : plan_.slab_depth; }
  void DraftMap(llvm::Value* draft);

  GpuFunction& f_;
  llvm::IRBuilder<>& b_;
  const ProductMatrices& matrices_;
  const GroupProductPlan& plan_;
  const int side_;
  const GpuProductPlan::Operand& operand_;
  SharedTile& ring_;
  llvm::Value* map_;  // Its address in the workspace.
};

}  // namespace hlocc
