// RISC-V, whose triples say only the width of a register. The features say the rest.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "targets/codegen/llvm_target.h"
#include "targets/host/cpu_features.h"

namespace hlocc {

// The processor for a triple, if the user names none.
std::string RiscVBaseline(const llvm::Triple& triple);
// The features that come before the user's.
std::vector<std::string> ImpliedRiscVFeatures(const llvm::Triple& triple, std::string_view cpu);

// Whether `name` is that of an ABI, such as "ilp32f". hlocc takes it as a feature of its own.
bool IsRiscVAbi(std::string_view name);

// The fewest bits that the processor's vector registers have. Zero without them.
int RiscVVectorBits(const llvm::MCSubtargetInfo& processor);

// Also checks the ABI of `target`, or else gives it the one that uses the widest registers.
absl::StatusOr<CpuFeatures> DescribeRiscV(LlvmTarget& target,
                                          const llvm::MCSubtargetInfo& processor);

}  // namespace hlocc
