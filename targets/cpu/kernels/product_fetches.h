// What a product asks the cache for, ahead of its use (product_plan.h).
#pragma once

#include "targets/cpu/kernels/product_task.h"

namespace hlocc {

// After the last comes the first, since a loop or a tile fusion may run the product again.
void FindNextBlock(ProductTask& task, const IndexExpr& place_in_grid);

// Packing asks for the columns a few steps ahead,
void PrefetchColumns(ProductTask& task, const IndexExpr& column, Index local);
// and so for rows whose steps lie far apart, which the processor does not foresee.
void PrefetchRows(ProductTask& task, const IndexExpr& first_row, const Index& step);

// Asks for what is due in each step of the micro-kernel.
void FetchInStep(ProductTask& task, const ProductItem& tile, const ProductItem& panel,
                 const Index& step);

// Whether it pauses every few steps,
bool FetchesInPauses(ProductTask& task);
// and what it asks for then.
void FetchInPause(ProductTask& task, const ProductItem& tile, const ProductItem& panel,
                  const IndexExpr& pause);

}  // namespace hlocc
