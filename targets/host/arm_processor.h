// 32-bit Arm, from a Cortex-M0 to the Cortex-A of a Linux board.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/compiler/options.h"
#include "targets/codegen/llvm_target.h"
#include "targets/host/cpu_features.h"

namespace hlocc {

// Gives a triple such as arm-none-eabi its version, from `cpu` or else the system, and refuses one
// that is too old or does not say how floats are passed.
absl::StatusOr<llvm::Triple> CompleteArmTriple(llvm::Triple triple, std::string_view cpu);

// The processor for a triple, if the user names none.
std::string ArmBaseline(const llvm::Triple& triple);
// The features that come before the user's.
std::vector<std::string> ImpliedArmFeatures(const llvm::Triple& triple, std::string_view cpu);

// Also takes from `target` the features that would break the rules of `fp`.
absl::StatusOr<CpuFeatures> DescribeArm(LlvmTarget& target, const llvm::MCSubtargetInfo& processor,
                                        FpMode fp);

}  // namespace hlocc
