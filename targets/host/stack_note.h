// What a header says of the stack that a call uses.
#pragma once

#include <llvm/TargetParser/Triple.h>

#include <string>

#include "targets/codegen/stack_usage.h"

namespace hlocc {

// The macro SYMBOL_STACK_BYTES and its comment, for the object whose functions have `frames`. Empty
// without a bound.
std::string StackNote(const Frames& frames, const std::string& symbol, const llvm::Triple& triple);

}  // namespace hlocc
