// A dot or convolution, or a box of its result, indexed as a batch of matrix products.
#pragma once

#include "passes/planning/kernel_kind.h"

namespace hlocc {

class ProductSpace {
 public:
  // The box has `sizes`, and starts at `origin`, which is empty for the whole result.
  ProductSpace(const Instruction& product, ProductDims dims, Dims sizes, Index origin = {});

  const Instruction& product() const { return *product_; }
  int row_operand() const { return dims_.row_operand; }
  int64_t batches() const { return Product(Pick(sizes_, dims_.batch)) * dims_.groups; }
  int64_t rows() const { return Product(Pick(sizes_, dims_.rows)); }
  int64_t columns() const { return Product(Pick(sizes_, dims_.columns)) / dims_.groups; }

  // The index into the product's result.
  Index At(IndexContext& context, const IndexExpr& batch, const IndexExpr& row,
           const IndexExpr& column) const;

 private:
  const Instruction* product_;
  ProductDims dims_;
  Dims sizes_;
  Index origin_;
};

}  // namespace hlocc
