// The machine that LLVM generates code for.
#pragma once

#include <llvm/TargetParser/Triple.h>

#include <memory>
#include <string>

#include "lib/support/status.h"

namespace llvm {
class Function;
class LLVMContext;
class MCSubtargetInfo;
class Module;
class TargetMachine;
}  // namespace llvm

namespace hlocc {

struct LlvmTarget {
  llvm::Triple triple;
  std::string cpu;
  std::string features;  // "+avx2,-fma"
};

// Starts the one LLVM back end that the target needs, and checks the names of its processor and its
// features. The functions below take only targets that have passed.
absl::StatusOr<std::unique_ptr<llvm::MCSubtargetInfo>> CheckTarget(const LlvmTarget& target);

bool HasFeature(const llvm::MCSubtargetInfo& processor, llvm::StringRef name);

// On AArch64, where a module has this flag each of its functions needs the attribute of that name.
inline constexpr char kBranchTargetsFlag[] = "branch-target-enforcement";

// An empty module with the target's triple, data layout and protection of control flow.
std::unique_ptr<llvm::Module> NewIrModule(const LlvmTarget& target, const std::string& name,
                                          llvm::LLVMContext& context);

// Makes `function` compile for the target's processor, whatever the rest of its module is for.
void SetFunctionTarget(llvm::Function& function, const LlvmTarget& target);

// For one thread at a time.
std::unique_ptr<llvm::TargetMachine> NewTargetMachine(const LlvmTarget& target);

}  // namespace hlocc
