// Code that asks a processor which instructions it has. An x86-64 answers for itself. For 32-bit
// Arm and RISC-V, Linux does.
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

// Bits of the words in which features are reported: by CPUID and XGETBV, or by getauxval. All zero
// for an architecture's first processors, and where there is no way to ask.
using ProcessorBits = std::array<uint32_t, 8>;

ProcessorBits RequiredBits(const llvm::MCSubtargetInfo& processor);
int CountBits(const ProcessorBits& bits);

// An `i32 ()` that gives the index of the first version whose bits the processor has, or else the
// number of versions. It asks once and remembers, since under a hypervisor CPUID takes
// microseconds.
llvm::Function* EmitVersionChooser(llvm::Module& module, std::span<const ProcessorBits> versions);

}  // namespace hlocc
