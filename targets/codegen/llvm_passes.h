// The steps from emitted IR to machine code.
#pragma once

#include <string>

#include "lib/support/status.h"
#include "targets/codegen/stack_usage.h"

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace hlocc {

// Inlines the `alwaysinline` functions, and removes what no exported symbol reaches. This is the
// only step that looks across functions, so a module can be split after it.
void InlineAndPrune(llvm::Module& module);

// Turns what it can of each function's stack into values.
void PromoteStackArrays(llvm::Module& module);

void OptimizeFunctions(llvm::Module& module, llvm::TargetMachine& machine);

enum class CodeForm : uint8_t { kObject, kAssembly };

// Leaves `module` fit only for destruction. Adds its functions to `frames`, if that is given.
absl::StatusOr<std::string> GenerateCode(llvm::Module& module, llvm::TargetMachine& machine,
                                         CodeForm form, Frames* frames = nullptr);

}  // namespace hlocc
