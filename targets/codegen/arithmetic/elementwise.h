// The arithmetic of elementwise ops, on scalars or on vectors of any number of lanes.
//
// An element has two forms. In memory it is one LLVM scalar of the element's size: float, double,
// or an integer (i8 for pred and sub-byte types, i16 for f16 and bf16, i64 for c64, i128 for c128).
// In registers a pred is i1, an integer is an iN of at least 8 bits that is extended from its own
// width, a narrow float is a float that holds exactly a value of its type, and a complex number is
// a struct of two parts. With more than one lane, each scalar above becomes a vector.
//
// A lane's result has the same bits whatever the number of lanes.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <span>

#include "lib/compiler/options.h"
#include "lib/ir/module.h"

namespace hlocc {

struct ArithmeticOptions {
  FpMode fp = FpMode::kDefault;
  bool has_fma = true;
  bool has_f16_conversions = true;
  // Without it, only f64 is computed in f64, and its multiply-add is never fused.
  bool has_f64 = true;
  bool widens_functions = true;  // Whether ops on other types may be computed in f64.
  bool wants_small_code = false;
};

llvm::Type* StorageType(llvm::LLVMContext& context, ElementType type, int lanes = 1);
llvm::Type* RegisterType(llvm::LLVMContext& context, ElementType type, int lanes = 1);

// Emits at the builder's insertion point, and never leaves that basic block: code that needs
// branches, or is long, becomes a call of an internal function that is emitted once for a module.
// No operand value, even from an unused lane, traps or gives poison.
class ElementwiseEmitter {
 public:
  ElementwiseEmitter(llvm::IRBuilder<>& builder, const ArithmeticOptions& options)
      : b_(builder), options_(options) {}

  // `inst` must be elementwise. Operands are in register form, all with the same number of lanes.
  llvm::Value* Emit(const Instruction& inst, std::span<llvm::Value* const> operands);

  // An op that has no attributes, and whose operands and result all have `type`.
  llvm::Value* Emit(Opcode opcode, ElementType type, std::span<llvm::Value* const> operands);
  llvm::Value* Convert(llvm::Value* value, ElementType from, ElementType to);
  // a * b + c for dot and convolution: fused where the hardware can, for any numeric type or pred.
  llvm::Value* Accumulate(ElementType type, llvm::Value* a, llvm::Value* b, llvm::Value* c);

  // Element `index` of `literal` in every lane.
  llvm::Value* Constant(const Literal& literal, int64_t index, int lanes);

  // ToStorage(FromStorage(bits)) gives back a float's bits, NaN payloads included.
  llvm::Value* FromStorage(llvm::Value* bits, ElementType type);
  llvm::Value* ToStorage(llvm::Value* value, ElementType type);

 private:
  llvm::IRBuilder<>& b_;
  ArithmeticOptions options_;
};

}  // namespace hlocc
