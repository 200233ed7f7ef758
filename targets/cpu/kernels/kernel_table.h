// Emits kernels: in line, so that their arrays can stay in registers, or as a function, which is
// shared by all kernels that are the same.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>

#include "targets/codegen/arithmetic/elementwise.h"
#include "targets/codegen/arithmetic/vectors.h"
#include "targets/host/cpu_features.h"

namespace hlocc {

class KernelTable {
 public:
  KernelTable(llvm::Module& module, const ArithmeticOptions& arithmetic,
              const CpuFeatures& features)
      : module_(module), arithmetic_(arithmetic), features_(features) {}

  // `buffers` has a pointer for each operand, and then for each leaf of the result.
  void EmitInline(llvm::IRBuilder<>& b, const Instruction& kernel, const Values& buffers) {
    Emit(b, kernel, buffers, nullptr, nullptr);
  }

  // A void(ptr buffers, i64 task, ptr worker_scratch). If the kernel HasTaskForEachWorker, their
  // number follows the buffers. If it takes several steps, the step and the shared memory do.
  llvm::Function* FunctionFor(const Instruction& kernel);

  // The same kind of function, whose tasks copy the first buffer to the second.
  llvm::Function* FunctionToCopy(int64_t bytes, int64_t tasks);

 private:
  // Leaves `b` in the function, and gives that many of its buffers.
  Values StartFunction(llvm::IRBuilder<>& b, llvm::Function*& function, const std::string& name,
                       int64_t buffers);
  void Emit(llvm::IRBuilder<>& b, const Instruction& inst, const Values& buffers, llvm::Value* task,
            llvm::Value* scratch);

  llvm::Module& module_;
  ArithmeticOptions arithmetic_;
  CpuFeatures features_;
  absl::flat_hash_map<std::string, llvm::Function*> functions_;
};

}  // namespace hlocc
