// What the parts of a product's emitter share: the plan, the places that the open loops have
// reached, and where an element of an operand lies.
#pragma once

#include "targets/cpu/kernels/depth_walk.h"
#include "targets/cpu/kernels/kernel_emitter.h"
#include "targets/cpu/planning/product_plan.h"

namespace hlocc {

// `count` items from `first` on, of `total`.
struct ProductSpan {
  IndexExpr first;
  IndexExpr count;
  int64_t total;
};

// One of those, with its number within the span.
struct ProductItem {
  IndexExpr number;
  IndexExpr local;
};

// Columns, and steps of the depth, that are packed together.
struct ProductBlock {
  IndexExpr batch;
  ProductSpan panels{};
  IndexExpr depth_number;
  Index depth_origin;
  IndexExpr overlap;  // The steps of its outermost loop that the block before it has taken.
};

struct ProductTask {
  ProductTask(KernelJob& job, const Instruction& product);

  Dims Grid() const { return {space.batches(), plan.column_blocks, plan.row_blocks}; }
  bool IsDeep() const { return Product(layout.depth_blocks) > 1; }
  ArrayRef Scratch(const ScratchArray& array) const;
  // `e` as one variable, which is known to lie in [0, size).
  IndexExpr Name(const IndexExpr& e, int64_t size);
  IndexExpr Within(const IndexExpr& e, int64_t size);
  ProductSpan Part(int64_t total, const IndexExpr& part, int64_t parts);
  // Calls `body` with each item's number, and its number within the span.
  void Walk(const ProductSpan& span,
            absl::FunctionRef<void(const IndexExpr&, const IndexExpr&)> body);
  // Calls `body` for each vector of the block's columns, with its first column within the block.
  void ForEachVector(int width,
                     absl::FunctionRef<void(const IndexExpr& column, const IndexExpr& local)> body);
  llvm::Value* Equals(const IndexExpr& e, int64_t value);
  llvm::Value* IsLastBlock();
  llvm::Value* IsLastDepthBlock();
  void EnterDepthBlock(ProductBlock& which, const IndexExpr& number);
  // The loops over one block of the depth, with the innermost `step` at a time.
  LoopNest DepthNest(int64_t step = 1, bool vector = false) const;
  IndexExpr Depth(const Index& local) const { return Linearize(local, layout.depth_block); }
  // Rather than have fewer rows, the last tile overlaps the one before it.
  IndexExpr FirstRow(const IndexExpr& tile);
  // The read of one operand at a point of a block of the depth, and a step of its group.
  Read ReadOf(const ProductBlock& which, int operand, const IndexExpr& row, const IndexExpr& column,
              const Index& local, const IndexExpr& in_group = 0);
  // The same element in an input of the kernel, if only ops of one read lie between.
  std::optional<Read> InInput(Read read);

  KernelJob& job;
  LoopBuilder& loops;
  IndexContext& indices;
  llvm::IRBuilder<>& b;
  ElementEmitter emitter;
  const ProductPlan& plan;
  const ProductSpace space;
  const Multiplier multiplier;
  const ProductLayout layout;
  const int lanes;
  const int steps;
  const int64_t depth;  // Of one block.
  const ArrayRef packed_columns;
  const ArrayRef packed_rows;
  const ArrayRef zeros;
  const ArrayRef sums;
  const DepthWalk depth_walk;

  ProductBlock block;  // Where the open loops are,
  ProductBlock next;   // and where they go next, if the plan fetches its columns.
};

}  // namespace hlocc
