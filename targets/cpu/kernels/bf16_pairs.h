// vdpbf16ps multiplies two steps of bf16 at once, but takes denormals for zeros and flushes its
// sums. A tile may use it where that cannot happen, as the exponents of its packed operands show:
// if the last place of every product is at least 2^-126, then so is that of every sum. Any other
// tile takes the same packed pairs apart, for plain multiply-adds. Those must round alike, since
// tiles that overlap can choose differently, and either may store last.
#pragma once

#include "targets/cpu/kernels/product_task.h"

namespace hlocc {

// Whether a product's tiles must make that choice.
bool GuardsDenormals(const ProductTask& task);

// The least biased exponent of any element but zero, in the packed block of columns,
llvm::Value* LeastExponentOfColumns(ProductTask& task);
// and whether a packed tile of rows times those would meet no denormal.
llvm::Value* MeetsNoDenormal(ProductTask& task, const ProductItem& tile,
                             llvm::Value* least_of_columns);

// The bits of f32 values that are bf16 values,
llvm::Value* HighHalves(llvm::IRBuilder<>& b, llvm::Value* floats);
// and as f32, one of each of their pairs, in the order that vdpbf16ps adds them: the second first.
llvm::Value* OneOfEachPair(llvm::IRBuilder<>& b, llvm::Value* pairs, llvm::Value* which);

}  // namespace hlocc
