#include "targets/gpu/resident_kernel.h"

#include <llvm/IR/Module.h>

#include "targets/gpu/kernels/nvptx.h"
#include "targets/gpu/shared_state.h"

namespace hlocc {
namespace {

constexpr int64_t kSharedStateBytes = 32 << 10;

const KernelCode& CodeOf(const PlanStep& kernel, GpuKernelTable& kernels) {
  Residence residence;
  for (const DeviceArray& array : kernel.arrays) {
    residence.is_shared.push_back(array.buffer == DeviceArray::kShared);
  }
  return kernels.CodeFor(*kernel.instruction, residence);
}

// What the block needs for some steps. Their kernels have its shared memory from the start.
struct Needs {
  const Instruction* instruction = nullptr;  // The first, after which it is named.
  int64_t threads = kWarpSize;
  int64_t kernel_shared_bytes = 0;
  std::vector<DeviceArray> buffers;  // From their starts to the end of the last array in them.

  void Add(const PlanSteps& steps, GpuKernelTable& kernels) {
    for (const PlanStep& step : steps) {
      if (instruction == nullptr) instruction = step.instruction;
      for (const DeviceArray& array : step.arrays) Add(array);
      for (const PlanSteps& inner : step.inner) Add(inner, kernels);
      if (step.kind == PlanStep::kCopy) {
        threads = std::max(threads, ThreadsFor(step.arrays[0].bytes / kGpuVectorBytes));
      }
      if (step.kind != PlanStep::kKernel) continue;
      const KernelCode& code = CodeOf(step, kernels);
      Add({DeviceArray::kWorkspace, 0, 0, code.workspace_bytes});
      for (const Launch& launch : code.launches) {
        threads = std::max(threads, launch.threads);
        kernel_shared_bytes = std::max(kernel_shared_bytes, launch.shared_bytes);
      }
    }
  }

  void Add(const DeviceArray& array) {
    if (array.bytes == 0 || array.buffer == DeviceArray::kShared) return;
    const size_t number = NumberOf(array);
    if (number == buffers.size()) buffers.push_back({array.buffer, array.index});
    buffers[number].bytes = std::max(buffers[number].bytes, array.offset + array.bytes);
  }

  size_t NumberOf(const DeviceArray& array) const {
    auto holds = [&](const DeviceArray& buffer) {
      return buffer.buffer == array.buffer && buffer.index == array.index;
    };
    return std::ranges::find_if(buffers, holds) - buffers.begin();
  }
};

class ResidentEmitter {
 public:
  ResidentEmitter(GpuKernelTable& kernels, const Needs& needs)
      : kernels_(kernels), needs_(needs), b_(kernels.module().getContext()) {}

  std::string Emit(const PlanSteps& steps) {
    llvm::Module& module = kernels_.module();
    const std::vector<llvm::Type*> parameters(needs_.buffers.size(), b_.getPtrTy(kGlobalSpace));
    function_ = llvm::Function::Create(
        llvm::FunctionType::get(b_.getVoidTy(), parameters, false), llvm::Function::ExternalLinkage,
        NewFunctionName(module, *needs_.instruction, "resident"), module);
    b_.SetInsertPoint(NewBlock("entry"));
    thread_ = EmitThreadNumber(b_, needs_.threads);
    EmitSteps(steps);
    b_.CreateRetVoid();
    MarkAsKernel(*function_, needs_.threads);
    function_->addFnAttr("nvvm.minctasm", "1");  // Or ptxas saves registers for other blocks.
    return function_->getName().str();
  }

 private:
  llvm::BasicBlock* NewBlock(const char* name) {
    return llvm::BasicBlock::Create(b_.getContext(), name, function_);
  }

  llvm::Value* Pointer(const DeviceArray& array) {
    if (array.buffer == DeviceArray::kShared) {
      return b_.CreateConstGEP1_64(b_.getInt8Ty(), SharedMemory(kernels_.module()),
                                   needs_.kernel_shared_bytes + array.offset);
    }
    if (array.bytes == 0) return llvm::ConstantPointerNull::get(b_.getPtrTy(kGlobalSpace));
    return b_.CreateConstGEP1_64(b_.getInt8Ty(), function_->getArg(needs_.NumberOf(array)),
                                 array.offset);
  }

  void If(llvm::Value* condition, absl::FunctionRef<void()> body) {
    llvm::BasicBlock* then = NewBlock("then");
    llvm::BasicBlock* done = NewBlock("done");
    b_.CreateCondBr(condition, then, done);
    b_.SetInsertPoint(then);
    body();
    b_.CreateBr(done);
    b_.SetInsertPoint(done);
  }

  // Runs `body` with 0, 1 and so on, for as long as `goes_on` says.
  void While(llvm::IntegerType* type, absl::FunctionRef<llvm::Value*(llvm::Value*)> goes_on,
             absl::FunctionRef<void(llvm::Value*)> body) {
    llvm::BasicBlock* before = b_.GetInsertBlock();
    llvm::BasicBlock* header = NewBlock("while");
    b_.CreateBr(header);
    b_.SetInsertPoint(header);
    llvm::PHINode* counter = b_.CreatePHI(type, 2);
    counter->addIncoming(llvm::ConstantInt::get(type, 0), before);
    llvm::Value* condition = goes_on(counter);
    llvm::BasicBlock* inside = NewBlock("body");
    llvm::BasicBlock* done = NewBlock("done");
    b_.CreateCondBr(condition, inside, done);
    b_.SetInsertPoint(inside);
    body(counter);
    counter->addIncoming(b_.CreateAdd(counter, llvm::ConstantInt::get(type, 1)),
                         b_.GetInsertBlock());
    b_.CreateBr(header);
    b_.SetInsertPoint(done);
  }

  void Repeat(int64_t count, absl::FunctionRef<void(llvm::Value*)> body) {
    if (count == 1) return body(b_.getInt32(0));
    llvm::IntegerType* type = b_.getIntNTy(count <= INT32_MAX ? 32 : 64);
    auto goes_on = [&](llvm::Value* i) {
      return b_.CreateICmpULT(i, llvm::ConstantInt::get(type, count));
    };
    While(type, goes_on, body);
  }

  void EmitSteps(const PlanSteps& steps) {
    std::vector<const PlanStep*> copies;  // Since the last barrier.
    for (const PlanStep& step : steps) {
      const bool is_copy = step.kind == PlanStep::kCopy;
      auto conflicts = [&](const PlanStep* copy) { return !is_copy || MayConflict(*copy, step); };
      if (std::ranges::any_of(copies, conflicts)) {
        EmitBarrier(b_);
        copies.clear();
      }
      if (is_copy) EmitCopy(*copies.emplace_back(&step));
      if (step.kind == PlanStep::kKernel) EmitKernel(step);
      if (step.kind == PlanStep::kLoop) EmitLoop(step);
      if (step.kind == PlanStep::kBranch) EmitBranch(step);
    }
    if (!copies.empty()) EmitBarrier(b_);
  }

  // Buffers may be the same memory under two names, as an argument and its result are.
  static bool MayOverlap(const DeviceArray& a, const DeviceArray& b) {
    auto is_own = [](const DeviceArray& array) {
      return array.buffer == DeviceArray::kShared || array.buffer == DeviceArray::kConstants;
    };
    if (a.buffer != b.buffer || a.index != b.index) return !is_own(a) && !is_own(b);
    return a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
  }

  static bool MayConflict(const PlanStep& a, const PlanStep& b) {
    return MayOverlap(a.arrays[1], b.arrays[0]) || MayOverlap(a.arrays[0], b.arrays[1]) ||
           MayOverlap(a.arrays[1], b.arrays[1]);
  }

  void EmitCopy(const PlanStep& copy) {
    const int64_t bytes = copy.arrays[0].bytes;
    const int64_t piece = std::min(bytes & -bytes, kGpuVectorBytes);
    llvm::Type* type = piece < 4 ? static_cast<llvm::Type*>(b_.getIntNTy(8 * piece))
                                 : llvm::FixedVectorType::get(b_.getInt32Ty(), piece / 4);
    Repeat(CeilDiv(bytes / piece, needs_.threads), [&](llvm::Value* round) {
      llvm::Value* i = b_.CreateAdd(b_.CreateMul(round, b_.getInt32(needs_.threads)), thread_);
      If(b_.CreateICmpULT(i, b_.getInt32(bytes / piece)), [&] {
        auto at = [&](const DeviceArray& array) { return b_.CreateGEP(type, Pointer(array), i); };
        llvm::Value* value = b_.CreateAlignedLoad(type, at(copy.arrays[0]), llvm::Align(piece));
        b_.CreateAlignedStore(value, at(copy.arrays[1]), llvm::Align(piece));
      });
    });
  }

  void EmitKernel(const PlanStep& kernel) {
    const KernelCode& code = CodeOf(kernel, kernels_);
    std::vector<DeviceArray> arrays = kernel.arrays;
    arrays.push_back({DeviceArray::kWorkspace, 0, 0, code.workspace_bytes});
    for (const Launch& launch : code.launches) {
      std::vector<llvm::Value*> arguments;
      for (int number : launch.arrays) arguments.push_back(Pointer(arrays[number]));
      for (int32_t scalar : launch.scalars) arguments.push_back(b_.getInt32(scalar));
      Repeat(launch.grid[0], [&](llvm::Value* block) {
        arguments.push_back(b_.CreateTrunc(block, b_.getInt32Ty()));
        If(b_.CreateICmpULT(thread_, b_.getInt32(launch.threads)),
           [&] { b_.CreateCall(kernels_.module().getFunction(launch.function), arguments); });
        if (launch.shared_bytes > 0) EmitBarrier(b_);  // The next block has the same memory.
      });
      if (launch.shared_bytes == 0) EmitBarrier(b_);
    }
  }

  // A pred or an s32, which no thread overwrites before all have it.
  llvm::Value* ReadScalar(const DeviceArray& array) {
    llvm::Value* value = b_.CreateLoad(b_.getIntNTy(8 * array.bytes), Pointer(array));
    EmitBarrier(b_);
    return value;
  }

  void EmitLoop(const PlanStep& loop) {
    auto body = [&](llvm::Value*) { EmitSteps(loop.inner[1]); };
    if (loop.trip_count) return Repeat(*loop.trip_count, body);
    auto goes_on = [&](llvm::Value*) {
      EmitSteps(loop.inner[0]);
      return b_.CreateIsNotNull(ReadScalar(loop.arrays[0]));
    };
    While(b_.getInt32Ty(), goes_on, body);
  }

  // True is the first branch, and a number that is out of range the last.
  void EmitBranch(const PlanStep& branch) {
    llvm::Value* number = ReadScalar(branch.arrays[0]);
    if (branch.arrays[0].bytes == 1)
      number = b_.CreateZExt(b_.CreateIsNull(number), b_.getInt32Ty());
    for (size_t i = 0; i < branch.inner.size(); ++i) {
      const bool is_last = i + 1 == branch.inner.size();
      If(b_.CreateICmp(is_last ? llvm::CmpInst::ICMP_UGE : llvm::CmpInst::ICMP_EQ, number,
                       b_.getInt32(i)),
         [&] { EmitSteps(branch.inner[i]); });
    }
  }

  GpuKernelTable& kernels_;
  const Needs& needs_;
  llvm::IRBuilder<> b_;
  llvm::Function* function_ = nullptr;
  llvm::Value* thread_ = nullptr;
};

}  // namespace

PlanStep EmitResidentKernel(std::span<const PlanStep> steps, GpuKernelTable& kernels) {
  // The kernels' own shared memory comes first. If that leaves too little, the state does without.
  for (int64_t budget = kSharedStateBytes;; budget = 0) {
    PlanSteps own(steps.begin(), steps.end());
    RemoveAlternations(own);
    const int64_t state_bytes = MoveLoopsToSharedMemory(own, budget);
    Needs needs;
    needs.Add(own, kernels);
    const int64_t shared_bytes = needs.kernel_shared_bytes + state_bytes;
    if (budget > 0 && shared_bytes > kernels.device().shared_bytes) continue;
    return {.kind = PlanStep::kLaunch,
            .instruction = needs.instruction,
            .arrays = needs.buffers,
            .launch = {.function = ResidentEmitter(kernels, needs).Emit(own),
                       .threads = needs.threads,
                       .shared_bytes = shared_bytes}};
  }
}

}  // namespace hlocc
