// Code that asks an x86-64 processor which instructions it has.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace llvm {
class Function;
class MCSubtargetInfo;
class Module;
}  // namespace llvm

namespace hlocc {

// Bits of the registers in which CPUID and XGETBV report features. All zero for the first x86-64.
using CpuidBits = std::array<uint32_t, 8>;

CpuidBits RequiredCpuidBits(const llvm::MCSubtargetInfo& processor);
int CountBits(const CpuidBits& bits);

// An `i32 ()` that gives the index of the first version whose bits the processor has, or else the
// number of versions. It asks once and remembers, since under a hypervisor CPUID takes
// microseconds.
llvm::Function* EmitVersionChooser(llvm::Module& module, std::span<const CpuidBits> versions);

}  // namespace hlocc
