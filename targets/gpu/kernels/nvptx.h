// How LLVM's NVPTX back end spells what every GPU function needs.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "lib/ir/module.h"
#include "targets/gpu/planning/gpu_device.h"

namespace hlocc {

inline constexpr unsigned kGlobalSpace = 1;
inline constexpr unsigned kSharedSpace = 3;

// Unique in the module, and fit for PTX whatever the instruction is called. `role` may be empty.
std::string NewFunctionName(const llvm::Module& module, const Instruction& inst,
                            std::string_view role);
void MarkAsKernel(llvm::Function& function, int64_t threads);

// For a kernel that uses wgmma, which only its own architecture has.
void MarkAsSpecific(llvm::Function& function);
bool IsSpecific(const llvm::Module& module);

// The start of a block's dynamic shared memory.
llvm::GlobalVariable* SharedMemory(llvm::Module& module);

// Each is an i32 below `count`.
llvm::Value* EmitThreadNumber(llvm::IRBuilder<>& b, int64_t count);
llvm::Value* EmitBlockNumber(llvm::IRBuilder<>& b, int64_t count);

// For the whole block, or else for its first `threads` threads.
void EmitBarrier(llvm::IRBuilder<>& b, std::optional<int64_t> threads = std::nullopt);
// For a whole warp.
void EmitWarpBarrier(llvm::IRBuilder<>& b);

}  // namespace hlocc
