// How the operands of a product reach its micro-kernel: packed, or from where they lie.
//
// They are read through the element emitter, so transposes, slices, converts and the patches of a
// convolution take no pass of their own.
#pragma once

#include "targets/cpu/kernels/product_task.h"

namespace hlocc {

void PackColumns(ProductTask& task);

// Does whatever the plan asks for before a tile.
void PackRows(ProductTask& task, const ProductItem& tile);

// What one step takes from a vector of a panel, from its column `first` on,
llvm::Value* ColumnGroups(ProductTask& task, const ProductItem& panel, int64_t first,
                          const Index& step);
// and from a row of a tile.
llvm::Value* RowGroup(ProductTask& task, const ProductItem& tile, int64_t row, const Index& step);

// Whether any row of a tile has more than padding at the pixel of a step.
llvm::Value* IsAnyInside(ProductTask& task, const IndexExpr& first_row, const Index& step);

}  // namespace hlocc
