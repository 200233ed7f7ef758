#include "passes/planning/product_space.h"

namespace hlocc {

ProductSpace::ProductSpace(const Instruction& product, ProductDims dims, Dims sizes, Index origin)
    : product_(&product),
      dims_(std::move(dims)),
      sizes_(std::move(sizes)),
      origin_(std::move(origin)) {
  origin_.resize(sizes_.size());
}

Index ProductSpace::At(IndexContext& context, const IndexExpr& batch, const IndexExpr& row,
                       const IndexExpr& column) const {
  Index index = origin_;
  auto place = [&](const Dims& dims, const IndexExpr& position) {
    const Index parts = context.Delinearize(position, Pick(sizes_, dims));
    for (size_t i = 0; i < dims.size(); ++i) index[dims[i]] = index[dims[i]] + parts[i];
  };
  place(dims_.batch, batch);
  place(dims_.rows, row);
  place(dims_.columns, dims_.groups > 1 ? batch * columns() + column : column);
  return index;
}

}  // namespace hlocc
