// Emits kernels: in line, so that their arrays can stay in registers, or as a function, which is
// shared by all kernels that are the same.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>

#include "targets/codegen/arithmetic/elementwise.h"
#include "targets/codegen/arithmetic/vectors.h"

namespace hlocc {

class KernelTable {
 public:
  KernelTable(llvm::Module& module, const ArithmeticOptions& arithmetic, bool has_masks)
      : module_(module), arithmetic_(arithmetic), has_masks_(has_masks) {}

  // `buffers` has a pointer for each operand, and then for each leaf of the result.
  void EmitInline(llvm::IRBuilder<>& b, const Instruction& kernel, const Values& buffers) {
    Emit(b, kernel, buffers, nullptr, nullptr);
  }

  // A void(ptr buffers, i64 task, ptr worker_scratch). If the kernel HasTaskForEachWorker, their
  // number follows the buffers.
  llvm::Function* FunctionFor(const Instruction& kernel);

 private:
  void Emit(llvm::IRBuilder<>& b, const Instruction& inst, const Values& buffers, llvm::Value* task,
            llvm::Value* scratch);

  llvm::Module& module_;
  ArithmeticOptions arithmetic_;
  bool has_masks_;
  absl::flat_hash_map<std::string, llvm::Function*> functions_;
};

}  // namespace hlocc
