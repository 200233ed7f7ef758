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
  std::string abi;       // Where the triple leaves it open, as on RISC-V: "lp64d".
  bool has_fpu = true;
  bool optimizes_for_size = false;
};

// 32-bit Arm, in either instruction set.
inline bool IsArm32(const llvm::Triple& triple) { return triple.isARM() || triple.isThumb(); }

// Whether code is linked at fixed addresses into a device's flash, with no loader to relocate it.
inline bool IsFirmware(const llvm::Triple& triple) {
  return (IsArm32(triple) || triple.isRISCV()) && triple.getOS() == llvm::Triple::UnknownOS;
}

// Starts the one LLVM back end that the target needs, and checks the names of its processor and its
// features. The functions below take only targets that have passed.
absl::StatusOr<std::unique_ptr<llvm::MCSubtargetInfo>> CheckTarget(const LlvmTarget& target);

bool HasFeature(const llvm::MCSubtargetInfo& processor, llvm::StringRef name);

// On AArch64, where a module has this flag each of its functions needs the attribute of that name.
inline constexpr char kBranchTargetsFlag[] = "branch-target-enforcement";
// The flag of a module for a processor that has no floating-point unit.
inline constexpr char kNoFpuFlag[] = "hlocc.no-fpu";

// An empty module with the target's triple, data layout and protection of control flow.
std::unique_ptr<llvm::Module> NewIrModule(const LlvmTarget& target, const std::string& name,
                                          llvm::LLVMContext& context);

// Makes `function` compile for the target's processor, whatever the rest of its module is for.
void SetFunctionTarget(llvm::Function& function, const LlvmTarget& target);

// For one thread at a time.
std::unique_ptr<llvm::TargetMachine> NewTargetMachine(const LlvmTarget& target);

}  // namespace hlocc
