// Brings the slabs of one side of a product from global memory into its ring in shared memory.
//
// Neighbouring threads take neighbouring runs, in whichever direction the operand is contiguous.
// Plain memory is copied by cp.async, several slabs ahead. Anything else is loaded, or computed
// by the element emitter, and waits in registers while the slab before it is multiplied. Padding,
// and what lies past the ends of the matrix, becomes zero.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "targets/gpu/kernels/product_block.h"

namespace hlocc {

// A slab that lies across the depth is cut into panels of at most `widest` elements, one after
// another. The ring will be read in `pattern`.
SharedTile NewRing(GpuFunction& f, const GpuProductPlan& plan, int side, BankPattern pattern,
                   int64_t widest = INT64_MAX);

class OperandStager {
 public:
  // `mover` is the thread's number among those that fetch.
  OperandStager(const ProductBlock& block, int side, SharedTile& ring, const IndexExpr& mover);

  bool is_async() const { return operand_.is_async; }

  // Starts to read a slab, which may be past the block's last.
  void Fetch(const IndexExpr& slab, const IndexExpr& stage);
  // Asks the second-level cache for a later slab that will go through registers.
  void Prefetch(const IndexExpr& slab);
  // Stores what the last Fetch left in registers.
  void Deposit();

 private:
  struct Held {
    SharedTile::Place place;
    llvm::Value* value;
    llvm::Value* is_inside;
  };

  // The line and the position along the depth of an element of the ring.
  Sides<IndexExpr> InSlab(const SharedTile::Place& place);
  bool PrefetchIfInput(const Element& element);
  llvm::Value* InputPointer(const Read& read);
  // `first` is where the run starts in its line of the matrix.
  void Copy(const Read& read, const IndexExpr& first, const SharedTile::Place& place);
  llvm::Value* Load(const Read& read);
  // Converts what Load gave. Anything that did so sooner would wait for the memory.
  llvm::Value* ToStaged(llvm::Value* loaded);

  const ProductBlock& block_;
  GpuFunction& f_;
  const int side_;
  const GpuProductPlan::Operand& operand_;
  SharedTile& ring_;
  IndexExpr thread_;
  std::vector<Held> held_;
  absl::flat_hash_set<Element> prefetched_;
};

}  // namespace hlocc
