// Emits kernels: a tiny one in line, so that its arrays can stay in registers, and any other as a
// function, which is shared by all kernels that are the same.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>

#include "targets/codegen/arithmetic/elementwise.h"
#include "targets/codegen/arithmetic/vectors.h"
#include "targets/host/cpu_features.h"

namespace hlocc {

class KernelTable {
 public:
  KernelTable(llvm::Module& module, const CpuFeatures& features,
              const ArithmeticOptions& arithmetic)
      : module_(module), features_(features), arithmetic_(arithmetic) {}

  // `buffers` has a pointer for each operand, and then for each leaf of the result.
  // Returns false, and emits nothing, if the kernel is not worth emitting in line.
  bool EmitInline(llvm::IRBuilder<>& b, const Instruction& kernel, const Values& buffers,
                  bool in_loop);

  // A void(ptr buffers, i64 task, ptr worker_scratch).
  llvm::Function* FunctionFor(const Instruction& kernel);

  // The most scratch that a task so far needs: of a parallel kernel, and of a serial one.
  int64_t worker_bytes() const { return worker_bytes_; }
  int64_t serial_bytes() const { return serial_bytes_; }

 private:
  void Emit(llvm::IRBuilder<>& b, const Instruction& inst, const Values& buffers, llvm::Value* task,
            llvm::Value* scratch);

  llvm::Module& module_;
  const CpuFeatures& features_;
  ArithmeticOptions arithmetic_;
  absl::flat_hash_map<std::string, llvm::Function*> functions_;
  int64_t worker_bytes_ = 0;
  int64_t serial_bytes_ = 0;
  int64_t inlined_instructions_ = 0;
};

}  // namespace hlocc
