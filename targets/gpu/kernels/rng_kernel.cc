#include "targets/gpu/kernels/rng_kernel.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include "targets/gpu/kernels/nvptx.h"
#include "targets/runtime/rng_stream.h"

namespace hlocc {

Launch EmitRngKernel(llvm::Module& module) {
  constexpr char kName[] = "hlocc_rng_stream";
  llvm::IRBuilder<> b(module.getContext());
  llvm::Type* i32 = b.getInt32Ty();
  llvm::Type* i64 = b.getInt64Ty();
  llvm::Function* function = llvm::Function::Create(
      llvm::FunctionType::get(b.getVoidTy(), {b.getPtrTy(kGlobalSpace), i32, i32, i32}, false),
      llvm::Function::ExternalLinkage, kName, module);
  MarkAsKernel(*function, 1);
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "entry", function));
  auto* replays = new llvm::GlobalVariable(
      module, i64, /*isConstant=*/false, llvm::GlobalValue::InternalLinkage, b.getInt64(0),
      "hlocc_rng_replays", nullptr, llvm::GlobalValue::NotThreadLocal, kGlobalSpace);
  auto if_asked = [&](int32_t addition, llvm::Value* value) {
    return b.CreateSelect(b.CreateIsNotNull(b.CreateAnd(function->getArg(3), addition)), value,
                          b.getInt64(0));
  };
  llvm::Value* count = b.CreateAtomicRMW(
      llvm::AtomicRMWInst::Add, replays, if_asked(kCountRuns, b.getInt64(HLOCC_RNG_REPLAY_STEP)),
      {}, llvm::AtomicOrdering::Monotonic, b.getContext().getOrInsertSyncScopeID("device"));
  llvm::Value* clock = b.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_globaltimer, {});
  llvm::Value* stream = b.CreateShl(b.CreateZExt(function->getArg(2), i64), 32);
  stream = b.CreateOr(stream, b.CreateZExt(function->getArg(1), i64));
  stream = b.CreateAdd(stream, if_asked(kCountRuns, count));
  b.CreateStore(b.CreateAdd(stream, if_asked(kAddClock, clock)), function->getArg(0));
  b.CreateRetVoid();
  return {.function = kName, .scalars = {0, 0, kCountRuns + kAddClock}, .role = Launch::kRngStream};
}

}  // namespace hlocc
