// The first half of select-and-scatter: which element of a window is selected.
#pragma once

#include "targets/codegen/elements/element_emitter.h"

namespace hlocc {

// Calls `visit` with each element of the window at `index`, its row-major number in the window as
// an i32, and whether it is not padding.
void ForEachInWindow(
    LoopBuilder& loops, const Instruction& inst, const Index& index, Values& carried,
    absl::FunctionRef<void(const Index& position, llvm::Value* number, llvm::Value* inside)> visit);

// The number of the selected element, or -1 if the window is all padding.
llvm::Value* SelectInWindow(ElementEmitter& emitter, const Instruction& inst, const Index& index);

}  // namespace hlocc
