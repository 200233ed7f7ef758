// What the back end needs to know of the kernels that the pass `resident-kernels` has marked.
#pragma once

#include "lib/ir/module.h"

namespace hlocc {

// Roughly the most microseconds that one block takes for such a kernel. At least 1.
int64_t ResidentMicroseconds(const Instruction& inst);

}  // namespace hlocc
