// The barriers in shared memory by which the threads that fetch slabs and those that multiply them
// take turns at each stage of a ring.
//
// A barrier counts arrivals, and bytes of bulk copies. When all have come it starts again, and
// flips its phase. A thread waits for the phase that it knows from how often it has been round the
// ring.
#pragma once

#include "targets/gpu/kernels/gpu_function.h"

namespace hlocc {

// A pointer into shared memory as the i32 that instructions take.
llvm::Value* SharedAddress(llvm::IRBuilder<>& b, llvm::Value* pointer);

// Lets wgmma and the copy engine see the ordinary stores to shared memory that came before.
void FenceForAsyncReads(GpuFunction& f);

// Where a thread is in the ring: two i32.
struct RingPlace {
  llvm::Value* stage;
  llvm::Value* phase;

  RingPlace Next(llvm::IRBuilder<>& b, int64_t stages) const;
};

// One for each stage. Each `stage` below is an i32.
class StageBarriers {
 public:
  // Takes new shared memory.
  StageBarriers(GpuFunction& f, int64_t stages);

  // For one thread, before a barrier of the block.
  void Initialize(int64_t arrivals);
  // Until phase `place.phase` is over. A new barrier is in phase 0, as if after phase 1.
  void Wait(const RingPlace& place);
  void ArriveIf(llvm::Value* condition, llvm::Value* stage);
  // Arrives, and holds the phase open until bulk copies have brought `bytes`.
  void ArriveExpecting(llvm::Value* stage, int64_t bytes);
  // Arrives once the thread's earlier cp.async are done.
  void ArriveAfterCopies(llvm::Value* stage);

  llvm::Value* Address(llvm::Value* stage);

 private:
  GpuFunction& f_;
  llvm::IRBuilder<>& b_;
  int64_t stages_;
  llvm::Value* first_;
};

}  // namespace hlocc
