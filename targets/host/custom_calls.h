// The user's C functions, which an object leaves undefined and its header declares.
#pragma once

#include <string>
#include <vector>

#include "lib/ir/module.h"

namespace hlocc {

// The first call of each of the user's functions.
std::vector<const Instruction*> UserCalls(const Module& module);
// The names of those functions, which must be C's and differ from any that `symbol` exports.
absl::StatusOr<std::vector<std::string>> CustomCallSymbols(const Module& module,
                                                           const std::string& symbol);

}  // namespace hlocc
