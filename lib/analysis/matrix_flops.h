// The arithmetic of factorizations, solves and the other LAPACK routines.
#pragma once

#include "lib/ir/lapack_call.h"

namespace hlocc {

// Of the whole batch: the leading terms, with four real operations for a complex one. An iterative
// routine counts as the textbook estimate for a typical matrix.
double MatrixFlops(const LapackCall& call);

}  // namespace hlocc
