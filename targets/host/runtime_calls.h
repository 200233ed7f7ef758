// The code through which a program reaches its `hlocc_context`: threads, callbacks and the seed.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <span>

#include "lib/ir/module.h"

namespace hlocc {

// What a program knows of its caller.
struct Host {
  llvm::Value* context;
  llvm::Value* float_mode;  // In which the caller's own functions run.
  bool has_threads;         // If not, the context's pool is left alone.
};

// Runs `task`, a void(ptr closure, i64 index, ptr scratch), for each index below `count`: on the
// context's pool, or on the calling thread if there is none. Job j passes its tasks the scratch at
// `worker_scratch + j * worker_bytes`; both are i64 or pointer values. Stays in one basic block.
void EmitParallelFor(llvm::IRBuilder<>& b, const Host& host, llvm::Function* task,
                     llvm::Value* closure, llvm::Value* count, llvm::Value* worker_scratch,
                     llvm::Value* worker_bytes);

// Writes to the context's error_message, if there is a context and it has one.
void EmitSetMessage(llvm::IRBuilder<>& b, llvm::Value* context, std::string_view text);

// An i64 from 1 to `most`: those of the context's pool. Stays in one basic block.
llvm::Value* EmitWorkers(llvm::IRBuilder<>& b, const Host& host, int64_t most);

// Whether the module has a kernel of more than one task.
bool UsesThreads(const llvm::Module& module);

// Calls a user's custom call, or the infeed or outfeed callback, with a pointer for each array leaf
// of the operands and of the result. Returns the i32 status. Stays in one basic block.
llvm::Value* EmitHostCall(llvm::IRBuilder<>& b, const Host& host, const Instruction& inst,
                          std::span<llvm::Value* const> operands,
                          std::span<llvm::Value* const> results);

// An i64, as hlocc_next_rng_stream gives it (rng_stream.h). Stays in one basic block.
llvm::Value* EmitNextRngStream(llvm::IRBuilder<>& b, const Host& host);

}  // namespace hlocc
