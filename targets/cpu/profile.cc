#include "targets/cpu/profile.h"

#include <llvm/IR/Module.h>

#include <ctime>

#include "lib/analysis/arena.h"
#include "passes/planning/kernel_kind.h"
#include "passes/planning/sequential.h"

namespace hlocc {
namespace {

struct KernelCounter {
  int64_t calls;
  int64_t nanoseconds;
};

llvm::Value* Word(llvm::IRBuilder<>& b, llvm::Value* words, int64_t number) {
  return b.CreateConstGEP1_64(b.getInt64Ty(), words, number);
}

}  // namespace

ProfileCounters::ProfileCounters(const Module& module) {
  for (const Computation* computation : SequentialComputations(module)) {
    for (const Instruction* inst : computation->instructions()) {
      if (!IsKernel(*inst)) continue;
      numbers_[inst] = std::ssize(kernels_);
      kernels_.push_back(inst);
    }
  }
}

int64_t ProfileCounters::bytes() const {
  return RoundUp(std::ssize(kernels_) * int64_t{sizeof(KernelCounter)}, kArenaAlignment);
}

llvm::Value* ProfileCounters::EmitClock(llvm::IRBuilder<>& b, llvm::Value* buffer) {
  // Profiled code runs only in this process, so the host's timespec and clock are its own.
  static_assert(sizeof(timespec) == 16);
  b.CreateCall(b.GetInsertBlock()->getModule()->getOrInsertFunction("clock_gettime", b.getInt32Ty(),
                                                                    b.getInt32Ty(), b.getPtrTy()),
               {b.getInt32(CLOCK_MONOTONIC), buffer});
  llvm::Value* seconds = b.CreateMul(b.CreateLoad(b.getInt64Ty(), buffer), b.getInt64(1000000000));
  return b.CreateAdd(seconds, b.CreateLoad(b.getInt64Ty(), Word(b, buffer, 1)));
}

void ProfileCounters::EmitCount(llvm::IRBuilder<>& b, llvm::Value* counters,
                                const Instruction& kernel, llvm::Value* nanoseconds) const {
  int64_t word = 2 * numbers_.at(&kernel);
  for (llvm::Value* amount : {static_cast<llvm::Value*>(b.getInt64(1)), nanoseconds}) {
    llvm::Value* total = Word(b, counters, word++);
    b.CreateStore(b.CreateAdd(b.CreateLoad(b.getInt64Ty(), total), amount), total);
  }
}

std::vector<KernelProfile> ProfileCounters::Read(const void* counters) const {
  std::vector<KernelProfile> profile;
  const auto* counter = static_cast<const KernelCounter*>(counters);
  for (const Instruction* kernel : kernels_) {
    if (counter->calls > 0) {
      profile.push_back({kernel, counter->calls, 1e-9 * static_cast<double>(counter->nanoseconds)});
    }
    ++counter;
  }
  return profile;
}

}  // namespace hlocc
