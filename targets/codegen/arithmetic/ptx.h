// The arithmetic for which NVIDIA's GPUs have instructions of their own. Each function gives
// nothing on any other target, or where the architecture has no better way than the portable one.
#pragma once

#include <optional>

#include "targets/codegen/arithmetic/elementwise_ops.h"

namespace hlocc::lanes::ptx {

// ptx_narrow_float.cc.
void SetArchitecture(llvm::Module& module, int sm);
int Architecture(Lanes x);  // 0 if it is not for a GPU.
// The oldest PTX ISA, times ten, that has the instructions which were emitted.
int NeededIsa(const llvm::Module& module);
void NeedIsa(llvm::Module& module, int isa);

// `instruction result, operands...;` in each lane, unless the instruction names its own operands as
// $0, $1 and so on. They have 16 or 32 bits.
Lanes Map(std::string_view instruction, llvm::Type* result, std::initializer_list<Lanes> operands);
inline Lanes Map(std::string_view instruction, std::initializer_list<Lanes> operands) {
  return Map(instruction, operands.begin()->type()->getScalarType(), operands);
}

// The register form of `bits`, as a value that remembers them. `portable` decodes any format.
std::optional<Lanes> Decode(Lanes bits, ElementType type, absl::FunctionRef<Lanes(Lanes)> portable);
std::optional<Lanes> Encode(Lanes x, ElementType type);
std::optional<Lanes> Round(Lanes x, ElementType type);  // From a float.
std::optional<Lanes> Operand(Lanes x);                  // As NarrowOperand.
// If `inst` is scalar code that rounds its two floats to a pair, with the first in the upper half.
std::optional<ElementType> TypeOfRoundedPair(const llvm::Instruction& inst);
// An op on two f16 or bf16 lanes at a time.
std::optional<Lanes> PairedOp(Opcode opcode, ElementType type, std::span<const Lanes> x);

// ptx_math.cc. A float that is as close to the op's result as `type` needs.
std::optional<Lanes> Approximate(Opcode opcode, ElementType type, std::span<const Lanes> x);

}  // namespace hlocc::lanes::ptx
