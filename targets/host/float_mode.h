// A thread's floating-point mode may flush denormals, round upward or trap, and a library built
// with -ffast-math sets it for a whole program. Kernels always compute in the default mode, so code
// switches to that wherever it is entered, and back wherever it returns or calls its caller's code.
//
// Writing the mode stalls the processor, so it is written only if it is not the default one. LLVM
// moves arithmetic freely across these switches: they belong in glue, which has none.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace hlocc {

// Returns the mode that the thread had, an i64. Both may start a new basic block.
llvm::Value* EmitSetDefaultMode(llvm::IRBuilder<>& b);
// From the default mode, back to that one.
void EmitRestoreMode(llvm::IRBuilder<>& b, llvm::Value* mode);

}  // namespace hlocc
