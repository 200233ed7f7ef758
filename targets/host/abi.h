// The structs of runtime/hlocc_runtime.h in LLVM's terms, and helpers for the code that uses them.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <string_view>

#include "lib/ir/collective_call.h"
#include "lib/ir/shape.h"

namespace hlocc {

enum class ContextField : uint8_t {
  kSize,
  kPool,
  kInfeed,
  kOutfeed,
  kErrorMessage = 5,
  kErrorMessageBytes,
  kCollectives,
  kSeed = 9,
  kPythonCallback,
  kWeights,
  kWeightsBytes
};
enum class PoolField : uint8_t { kWorkers, kParallelFor };

llvm::IntegerType* SizeType(const llvm::Module& module);

// Whether the context's size says that it has the field. One from an older header may not.
llvm::Value* HasField(llvm::IRBuilder<>& b, llvm::Value* context, ContextField field);
// The context if it has the field, and otherwise null.
llvm::Value* ContextWith(llvm::IRBuilder<>& b, llvm::Value* context, ContextField field);

// Each reads a field without a branch. All fields of a null pointer are zero.
llvm::Value* LoadField(llvm::IRBuilder<>& b, llvm::Value* context, ContextField field);
llvm::Value* LoadField(llvm::IRBuilder<>& b, llvm::Value* pool, PoolField field);
llvm::Value* LoadField(llvm::IRBuilder<>& b, llvm::Value* collectives, Primitive field);
llvm::Value* LoadDevice(llvm::IRBuilder<>& b, llvm::Value* collectives);
// From a context that has passed the check of its weights.
llvm::Value* LoadWeights(llvm::IRBuilder<>& b, llvm::Value* context);

// Each returns the address of new read-only data.
llvm::Constant* EmitConstant(llvm::Module& module, llvm::Constant* value, const llvm::Twine& name);
llvm::Constant* EmitString(llvm::Module& module, std::string_view text);
// A DataBlock, which is declared once for a module.
llvm::GlobalVariable* DeclareData(llvm::Module& module, const std::string& symbol, int64_t bytes);
// An `hlocc_shape`, which is emitted once for a module.
llvm::Constant* EmitShape(llvm::Module& module, const Shape& array);

// Glue runs a few instructions for each call of a kernel or of the program. It is left unoptimized,
// which makes it several times cheaper to compile.
void MarkAsGlue(llvm::Function& function);
// An internal function of glue, with `b` in its first block.
llvm::Function* StartGlueFunction(llvm::IRBuilder<>& b, llvm::Module& module,
                                  const llvm::Twine& name, llvm::Type* result,
                                  llvm::ArrayRef<llvm::Type*> parameters);

// At the end of the builder's function.
llvm::BasicBlock* NewBlock(llvm::IRBuilder<>& b, const char* name);
void EmitReturnIf(llvm::IRBuilder<>& b, llvm::Value* condition, llvm::Value* result);

// Stores `fields` as a struct in a new stack slot of the builder's function, and returns the slot.
llvm::AllocaInst* EmitStackStruct(llvm::IRBuilder<>& b, llvm::ArrayRef<llvm::Value*> fields);

}  // namespace hlocc
