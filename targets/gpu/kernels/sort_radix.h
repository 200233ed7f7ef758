// Emits a radix sort (targets/gpu/planning/radix_plan.h). A pass is three launches:
//
//   count   A block for each tile counts its digits.
//   sum     For each digit, the counts become a running total over the tiles.
//   move    A block now knows where its tile's elements of each digit go. It orders them by digit
//   in
//           shared memory, so that neighbouring threads write neighbouring elements.
//
// No block waits for another. Blocks that run at the same time write runs that adjoin, which the
// cache joins into whole lines. Giving each block several tiles in turn loses that, and with it
// 30%.
#pragma once

#include "targets/gpu/kernels/gpu_function.h"

namespace hlocc {

void EmitRadixSort(GpuJob& job);

}  // namespace hlocc
