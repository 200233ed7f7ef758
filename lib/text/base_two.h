// XLA's `exp2` and `log2` are not rows of the op table. The parser reads each as the natural
// function, which has the same operands and attributes, and then changes its base here.
#pragma once

#include <memory>

#include "lib/ir/module.h"

namespace hlocc {

// Adds all but the last of the instructions that compute `function` to base two, and returns that
// one. Both functions are exact where the true result is a power of two or its exponent.
absl::StatusOr<std::unique_ptr<Instruction>> ToBaseTwo(Computation& computation,
                                                       const Instruction& function);

}  // namespace hlocc
