#include "targets/host/float_mode.h"

#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include "targets/host/abi.h"

namespace hlocc {
namespace {

// MXCSR also records which exceptions have happened. All of AArch64's FPCR is mode, and zero by
// default. WebAssembly has no other mode than the default.
constexpr uint64_t kMxcsrModeBits = 0xffc0;
constexpr uint64_t kDefaultMxcsr = 0x1f80;

const llvm::Triple& TripleOf(llvm::IRBuilder<>& b) {
  return b.GetInsertBlock()->getModule()->getTargetTriple();
}

llvm::Value* ReadMode(llvm::IRBuilder<>& b) {
  if (TripleOf(b).isAArch64()) return b.CreateIntrinsic(llvm::Intrinsic::aarch64_get_fpcr, {});
  llvm::Value* slot = EmitStackStruct(b, {b.getInt32(0)});
  b.CreateIntrinsic(llvm::Intrinsic::x86_sse_stmxcsr, {slot});
  return b.CreateZExt(b.CreateLoad(b.getInt32Ty(), slot), b.getInt64Ty());
}

void WriteUnlessDefault(llvm::IRBuilder<>& b, llvm::Value* tested, llvm::Value* written) {
  const bool is_arm = TripleOf(b).isAArch64();
  llvm::BasicBlock* write = NewBlock(b, "switch_mode");
  llvm::BasicBlock* done = NewBlock(b, "in_mode");
  b.CreateCondBr(
      is_arm ? b.CreateIsNull(tested)
             : b.CreateICmpEQ(b.CreateAnd(tested, kMxcsrModeBits), b.getInt64(kDefaultMxcsr)),
      done, write);
  b.SetInsertPoint(write);
  if (is_arm) {
    b.CreateIntrinsic(llvm::Intrinsic::aarch64_set_fpcr, {written});
  } else {
    b.CreateIntrinsic(llvm::Intrinsic::x86_sse_ldmxcsr,
                      {EmitStackStruct(b, {b.CreateTrunc(written, b.getInt32Ty())})});
  }
  b.CreateBr(done);
  b.SetInsertPoint(done);
}

}  // namespace

llvm::Value* EmitSetDefaultMode(llvm::IRBuilder<>& b) {
  if (TripleOf(b).isWasm()) return b.getInt64(0);
  llvm::Value* mode = ReadMode(b);
  WriteUnlessDefault(b, mode, b.getInt64(TripleOf(b).isAArch64() ? 0 : kDefaultMxcsr));
  return mode;
}

void EmitRestoreMode(llvm::IRBuilder<>& b, llvm::Value* mode) {
  if (!TripleOf(b).isWasm()) WriteUnlessDefault(b, mode, mode);
}

}  // namespace hlocc
