// The sums of a product's micro-kernel, as one multiply instruction keeps them in registers.
#pragma once

#include "targets/codegen/arithmetic/elementwise.h"
#include "targets/codegen/arithmetic/vectors.h"
#include "targets/cpu/planning/multiplier.h"

namespace hlocc {

class RegisterTile {
 public:
  // It starts at zero.
  RegisterTile(llvm::IRBuilder<>& b, ElementwiseEmitter& arithmetic, const ProductPlan& plan,
               const Multiplier& multiplier);

  // For a loop to carry.
  Values& registers() { return registers_; }

  // Adds one group of steps of the depth. Each of `columns` is a vector of groups, and `row` gives
  // one group. It is called just before that is used, so that one register serves all rows.
  void Multiply(absl::FunctionRef<llvm::Value*(int64_t)> row, const Values& columns);

  llvm::Value* Sums(int64_t row, int64_t vector);

 private:
  llvm::Value* RowOperand(absl::FunctionRef<llvm::Value*(int64_t)> row, int64_t first);
  llvm::Value* Apply(llvm::Value* rows, llvm::Value* columns, llvm::Value* sum);

  llvm::IRBuilder<>& b_;
  ElementwiseEmitter& arithmetic_;
  const ProductPlan& plan_;
  const MultiplyInstruction& instruction_;
  ElementType type_;
  bool rows_are_first_;  // Among the instruction's operands.
  int spread_;
  int columns_;       // In a register.
  int64_t parts_;     // The registers that a vector of the plan is cut into.
  Values registers_;  // [rows of an instruction, vector, part]
};

}  // namespace hlocc
