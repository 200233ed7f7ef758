// Turns a module that has been through the back-end passes into LLVM IR.
#pragma once

#include "lib/compiler/options.h"
#include "lib/ir/module.h"
#include "targets/cpu/constant_pool.h"
#include "targets/host/cpu_features.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace hlocc {

struct CpuProgram {
  // i32 (ptr args, ptr results, ptr scratch, ptr context, i64 mode), internal like all else.
  // `args` and `results` hold a pointer for each array leaf. `scratch` is aligned to 64 bytes and
  // has shared_bytes + workers * worker_bytes. `context` may be null. Returns 0 or an error code.
  // It runs in the default floating-point mode, and `mode` is its caller's (float_mode.h).
  llvm::Function* entry = nullptr;
  int64_t shared_bytes = 0;
  int64_t worker_bytes = 0;
};

// `out` already has its triple and data layout. The caller sets each function's target attributes.
// Large constants go to `pool`. If that has a file, `context` must have it too.
absl::StatusOr<CpuProgram> EmitProgram(const Module& module, const CompileOptions& options,
                                       const CpuFeatures& features, ConstantPool& pool,
                                       llvm::Module& out);

}  // namespace hlocc
