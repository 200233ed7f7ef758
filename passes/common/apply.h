// Applies a computation on scalars, such as a reducer, to each element of arrays.
#pragma once

#include "lib/ir/builder.h"

namespace hlocc {

// Whether it holds only scalar parameters, scalar constants, elementwise ops and a root tuple.
bool IsPlain(const Computation* computation);
// Whether it is plain, and takes the arguments' element types.
bool CanApplyToArrays(const Computation& computation, const Operands& arguments);

// The arguments all have the same sizes. So has the result, or each element of it if it is a tuple.
Instruction* ApplyToArrays(Builder& b, const Computation& computation, const Operands& arguments);

}  // namespace hlocc
