// Text that is the same for two kernels exactly if they compute the same function of their
// operands in the same way. Names, metadata and source locations do not count.
#pragma once

#include <string>

#include "lib/ir/module.h"

namespace hlocc {

std::string Fingerprint(const Instruction& inst);

}  // namespace hlocc
