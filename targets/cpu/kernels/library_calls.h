// Instructions that run as library routines: sort, top-k, FFT and the factorizations.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <span>

#include "lib/ir/module.h"
#include "targets/codegen/arithmetic/elementwise.h"
#include "targets/cpu/planning/library_plan.h"

namespace hlocc {

// Emits the code for problems [begin, end) of the instruction's LibraryPlan, both i64 values. There
// is a pointer for each array leaf of the operands and of the result; results overlap nothing.
// `scratch` has the plan's scratch_bytes, aligned to 64. May add basic blocks.
void EmitLibraryCall(llvm::IRBuilder<>& b, const ArithmeticOptions& options,
                     const Instruction& inst, std::span<llvm::Value* const> operands,
                     std::span<llvm::Value* const> results, llvm::Value* begin, llvm::Value* end,
                     llvm::Value* scratch);

// Links in, with internal linkage, the routines that `module` calls.
absl::Status LinkLibraryRoutines(llvm::Module& module);

}  // namespace hlocc
