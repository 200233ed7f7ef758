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

// What a function needs beyond its architecture: wgmma, and tensor maps that it makes itself.
inline constexpr char kUsesWarpGroups[] = "hlocc-warp-groups";
inline constexpr char kUsesTensorMaps[] = "hlocc-tensor-maps";
bool AnyFunctionHas(const llvm::Module& module, std::string_view attribute);

// The start of a block's dynamic shared memory.
llvm::GlobalVariable* SharedMemory(llvm::Module& module);

// Each is an i32 below `count`.
llvm::Value* EmitThreadNumber(llvm::IRBuilder<>& b, int64_t count);
llvm::Value* EmitBlockNumber(llvm::IRBuilder<>& b, int64_t count);

// For the whole block, or else for its first `threads` threads.
void EmitBarrier(llvm::IRBuilder<>& b, std::optional<int64_t> threads = std::nullopt);

}  // namespace hlocc
