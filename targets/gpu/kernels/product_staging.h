// Brings the slabs of one side of a product from global memory into its ring in shared memory.
//
// Neighbouring threads take neighbouring runs, in whichever direction the operand is contiguous.
// Plain memory is copied by cp.async, several slabs ahead. Anything else is loaded, or computed
// by the element emitter, and waits in registers while the slab before it is multiplied. Padding,
// and what lies past the ends of the matrix, becomes zero.
#pragma once

#include "targets/gpu/kernels/product_block.h"

namespace hlocc {

class OperandStager {
 public:
  // The ring will be read in `pattern`.
  OperandStager(const ProductBlock& block, int side, BankPattern pattern);

  SharedTile& ring() { return ring_; }
  bool is_async() const { return operand_.is_async; }
  // How many slabs are fetched before the first is multiplied.
  int64_t lead() const { return std::max<int64_t>(operand_.stages - 1, 1); }
  IndexExpr StageOf(const IndexExpr& slab);

  // Starts to read a slab, which may be past the block's last.
  void Fetch(const IndexExpr& slab);
  // Stores what the last Fetch left in registers.
  void Deposit();

 private:
  struct Held {
    SharedTile::Place place;
    llvm::Value* value;
    llvm::Value* is_inside;
  };

  llvm::Value* InputPointer(const Read& read);
  void Copy(const Read& read, const SharedTile::Place& place);
  llvm::Value* Load(const Read& read);
  // Converts what Load gave. Anything that did so sooner would wait for the memory.
  llvm::Value* ToStaged(llvm::Value* loaded);

  const ProductBlock& block_;
  GpuFunction& f_;
  const int side_;
  const GpuProductPlan::Operand& operand_;
  SharedTile ring_;
  IndexExpr thread_;
  std::vector<Held> held_;
};

}  // namespace hlocc
