#include "targets/gpu/kernels/group_barriers.h"

namespace hlocc {

llvm::Value* SharedAddress(llvm::IRBuilder<>& b, llvm::Value* pointer) {
  return b.CreatePtrToInt(pointer, b.getInt32Ty());
}

void FenceForAsyncReads(GpuFunction& f) {
  f.Ptx(f.ir().getVoidTy(), "fence.proxy.async.shared::cta;", "~{memory}", {});
}

RingPlace RingPlace::Next(llvm::IRBuilder<>& b, int64_t stages) const {
  llvm::Value* next = b.CreateAdd(stage, b.getInt32(1));
  llvm::Value* wraps = b.CreateICmpEQ(next, b.getInt32(stages));
  return {b.CreateSelect(wraps, b.getInt32(0), next),
          b.CreateXor(phase, b.CreateZExt(wraps, b.getInt32Ty()))};
}

StageBarriers::StageBarriers(GpuFunction& f, int64_t stages)
    : f_(f),
      b_(f.ir()),
      stages_(stages),
      first_(SharedAddress(b_, f.Shared(ElementType::kU64, {stages}).base)) {}

llvm::Value* StageBarriers::Address(llvm::Value* stage) {
  return b_.CreateAdd(first_, b_.CreateMul(stage, b_.getInt32(ByteWidth(ElementType::kU64))));
}

void StageBarriers::Initialize(int64_t arrivals) {
  for (int64_t stage = 0; stage < stages_; ++stage) {
    f_.Ptx(b_.getVoidTy(), Format("mbarrier.init.shared::cta.b64 [$0], {};", arrivals),
           "r,~{memory}", {Address(b_.getInt32(stage))});
  }
}

void StageBarriers::Wait(const RingPlace& place) {
  f_.Ptx(b_.getVoidTy(),
         "{\n\t.reg .pred over;\nwait${:uid}:\n\t"
         "mbarrier.try_wait.parity.shared::cta.b64 over, [$0], $1;\n\t"
         "@!over bra wait${:uid};\n\t}",
         "r,r,~{memory}", {Address(place.stage), place.phase});
}

void StageBarriers::ArriveIf(llvm::Value* condition, llvm::Value* stage) {
  f_.Ptx(b_.getVoidTy(), "@$0 mbarrier.arrive.shared::cta.b64 _, [$1];", "b,r,~{memory}",
         {condition, Address(stage)});
}

void StageBarriers::ArriveExpecting(llvm::Value* stage, int64_t bytes) {
  f_.Ptx(b_.getVoidTy(), Format("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], {};", bytes),
         "r,~{memory}", {Address(stage)});
}

void StageBarriers::ArriveAfterCopies(llvm::Value* stage) {
  f_.Ptx(b_.getVoidTy(), "cp.async.mbarrier.arrive.noinc.shared::cta.b64 [$0];", "r,~{memory}",
         {Address(stage)});
}

}  // namespace hlocc
