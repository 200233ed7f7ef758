#include "targets/gpu/resident_kernel.h"

#include <llvm/IR/Module.h>

#include "lib/ir/kernel_plan.h"
#include "targets/gpu/kernels/nvptx.h"
#include "targets/gpu/planning/resident_plan.h"
#include "targets/gpu/planning/resident_time.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

const std::vector<Launch>& LaunchesOf(const PlanStep& kernel, GpuKernelTable& kernels) {
  Residence residence;
  for (const PlanArray& array : kernel.arrays) {
    residence.is_shared.push_back(array.buffer == PlanArray::kShared);
  }
  return kernels.LaunchesOf(*kernel.instruction, residence);
}

// What the block needs for some steps. Their kernels have its shared memory from the start.
struct Needs {
  const Instruction* instruction = nullptr;  // The first, after which it is named.
  int64_t threads = kWarpSize;
  int64_t kernel_shared_bytes = 0;
  std::vector<PlanArray> buffers;  // From their starts to the end of the last array in them.

  void Add(const PlanSteps& steps, GpuKernelTable& kernels) {
    for (const PlanStep& step : steps) {
      if (instruction == nullptr) instruction = step.instruction;
      for (const PlanArray& array : step.arrays) Add(array);
      for (const PlanSteps& inner : step.inner) Add(inner, kernels);
      if (step.kind == PlanStep::kCopy) {
        threads = std::max(threads, ThreadsFor(step.arrays[0].bytes / kGpuVectorBytes));
      }
      if (step.kind != PlanStep::kKernel) continue;
      for (const Launch& launch : LaunchesOf(step, kernels)) {
        threads = std::max(threads, launch.threads);
        kernel_shared_bytes = std::max(kernel_shared_bytes, launch.shared_bytes);
      }
    }
  }

  void Add(const PlanArray& array) {
    if (array.bytes == 0 || array.buffer == PlanArray::kShared) return;
    const size_t number = NumberOf(array);
    if (number == buffers.size()) buffers.push_back({array.buffer, array.index});
    buffers[number].bytes = std::max(buffers[number].bytes, array.offset + array.bytes);
  }

  size_t NumberOf(const PlanArray& array) const {
    auto holds = [&](const PlanArray& buffer) {
      return buffer.buffer == array.buffer && buffer.index == array.index;
    };
    return std::ranges::find_if(buffers, holds) - buffers.begin();
  }
};

class ResidentEmitter {
 public:
  // `saved` is null for a kernel of one slice.
  ResidentEmitter(GpuKernelTable& kernels, const Needs& needs, const SavedState* saved)
      : kernels_(kernels), needs_(needs), saved_(saved), b_(kernels.module().getContext()) {}

  std::string Emit(const PlanSteps& steps) {
    llvm::Module& module = kernels_.module();
    std::vector<llvm::Type*> parameters(needs_.buffers.size(), b_.getPtrTy(kGlobalSpace));
    if (saved_ != nullptr) parameters.insert(parameters.end(), 2, b_.getInt32Ty());
    function_ = llvm::Function::Create(
        llvm::FunctionType::get(b_.getVoidTy(), parameters, false), llvm::Function::ExternalLinkage,
        NewFunctionName(module, *needs_.instruction, "resident"), module);
    b_.SetInsertPoint(NewBlock("entry"));
    thread_ = EmitThreadNumber(b_, needs_.threads);
    if (saved_ != nullptr) EmitStartOfSlice();
    EmitSteps(steps);
    if (saved_ != nullptr) EmitEndOfSlice();
    b_.CreateRetVoid();
    MarkAsKernel(*function_, needs_.threads);
    function_->addFnAttr("nvvm.minctasm", "1");  // Or ptxas saves registers for other blocks.
    return function_->getName().str();
  }

 private:
  llvm::BasicBlock* NewBlock(const char* name) {
    return llvm::BasicBlock::Create(b_.getContext(), name, function_);
  }

  llvm::Value* Pointer(const PlanArray& array) {
    if (array.buffer == PlanArray::kShared) {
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

  // The parts of a kernel that runs in slices.

  llvm::Value* Scalar(size_t number) {
    return b_.CreateIsNotNull(function_->getArg(needs_.buffers.size() + number));
  }
  llvm::Value* Get(llvm::AllocaInst* variable) {
    return b_.CreateLoad(variable->getAllocatedType(), variable);
  }
  llvm::AllocaInst* NewVariable(llvm::Type* type) {
    llvm::AllocaInst* variable = b_.CreateAlloca(type);
    b_.CreateStore(llvm::Constant::getNullValue(type), variable);
    return variable;
  }
  PlanArray SharedState() const { return {PlanArray::kShared, 0, 0, saved_->shared.bytes}; }

  // Whether `target` is one of the next `count` loops to be emitted.
  llvm::Value* IsAmongNext(llvm::Value* target, int64_t count) {
    return b_.CreateICmpULT(b_.CreateSub(target, b_.getInt32(loops_ + 1)), b_.getInt32(count));
  }

  void EmitStartOfSlice() {
    target_ = NewVariable(b_.getInt32Ty());
    time_ = NewVariable(b_.getInt32Ty());
    for (size_t i = 0; i < saved_->counters.size(); ++i)
      counters_.push_back(NewVariable(b_.getInt64Ty()));
    end_of_slice_ = NewBlock("end_of_slice");
    If(Scalar(0), [&] {
      b_.CreateStore(b_.CreateLoad(b_.getInt32Ty(), Pointer(saved_->loop)), target_);
      If(b_.CreateIsNull(Get(target_)), [&] {  // An earlier slice has finished.
        b_.CreateRetVoid();
        b_.SetInsertPoint(NewBlock("unreached"));
      });
      for (auto [variable, place] : llvm::zip(counters_, saved_->counters))
        b_.CreateStore(b_.CreateLoad(b_.getInt64Ty(), Pointer(place)), variable);
      EmitCopy(&saved_->shared, SharedState());
    });
    // A pause saves all of it, also what nothing has written yet.
    If(b_.CreateNot(Scalar(0)), [&] { EmitCopy(nullptr, SharedState()); });
    EmitBarrier(b_);
  }

  void EmitEndOfSlice() {
    b_.CreateBr(end_of_slice_);
    b_.SetInsertPoint(end_of_slice_);
    EmitBarrier(b_);
    llvm::Value* is_paused = b_.CreateIsNotNull(Get(target_));
    If(b_.CreateIsNull(thread_), [&] {
      b_.CreateStore(b_.CreateZExt(is_paused, b_.getInt8Ty()), Pointer(saved_->is_paused));
      b_.CreateStore(Get(target_), Pointer(saved_->loop));
      for (auto [variable, place] : llvm::zip(counters_, saved_->counters))
        b_.CreateStore(Get(variable), Pointer(place));
    });
    const PlanArray shared = SharedState();
    If(is_paused, [&] { EmitCopy(&shared, saved_->shared); });
  }

  void EmitPauseOrSpend(const PlanStep& loop, llvm::Value* number) {
    llvm::Value* is_up = b_.CreateICmpUGE(Get(time_), b_.getInt32(gpu_tuning::kSliceMicroseconds));
    If(b_.CreateAnd(is_up, b_.CreateNot(Scalar(1))), [&] {
      b_.CreateStore(number, target_);
      b_.CreateBr(end_of_slice_);
      b_.SetInsertPoint(NewBlock("unreached"));
    });
    const int64_t trip = std::min(MicrosecondsOfTrip(loop), gpu_tuning::kSliceMicroseconds);
    b_.CreateStore(b_.CreateAdd(Get(time_), b_.getInt32(trip)), time_);
  }

  void EmitLoopInSlices(const PlanStep& loop) {
    llvm::Value* number = b_.getInt32(++loops_);
    llvm::AllocaInst* counter = counters_[depth_++];
    llvm::Value* target = Get(target_);
    b_.CreateStore(b_.CreateSelect(b_.CreateIsNull(target), b_.getInt64(0), Get(counter)), counter);
    // In an innermost loop the target is a constant, so its trips test nothing but the time.
    llvm::Value* arrives = CountLoops(loop) == 1 ? b_.getTrue() : b_.CreateICmpEQ(target, number);
    b_.CreateStore(b_.CreateSelect(arrives, b_.getInt32(0), target), target_);
    auto start_trip = [&] {
      If(b_.CreateIsNull(Get(target_)), [&] { EmitPauseOrSpend(loop, number); });
    };
    auto goes_on = [&](llvm::Value*) {
      if (loop.trip_count) return b_.CreateICmpULT(Get(counter), b_.getInt64(*loop.trip_count));
      start_trip();
      return EmitCondition(loop);  // On the way back into the body, the flag is still set.
    };
    While(b_.getInt32Ty(), goes_on, [&](llvm::Value*) {
      if (loop.trip_count) start_trip();
      EmitSteps(loop.inner[1]);
      if (loop.trip_count) b_.CreateStore(b_.CreateAdd(Get(counter), b_.getInt64(1)), counter);
    });
    --depth_;
  }

  // The steps themselves.

  void EmitSteps(const PlanSteps& steps) {
    if (saved_ == nullptr) return EmitInOrder(steps);
    auto has_loop = [](const PlanStep& step) { return CountLoops(step) > 0; };
    for (auto step = steps.begin(); step != steps.end();) {
      const auto end = has_loop(*step) ? step + 1 : std::find_if(step, steps.end(), has_loop);
      llvm::Value* target = Get(target_);
      If(b_.CreateOr(b_.CreateIsNull(target), IsAmongNext(target, CountLoops(*step))),
         [&] { EmitInOrder({step, end}); });
      step = end;
    }
  }

  void EmitInOrder(std::span<const PlanStep> steps) {
    std::vector<const PlanStep*> copies;  // Since the last barrier.
    for (const PlanStep& step : steps) {
      const bool is_copy = step.kind == PlanStep::kCopy;
      auto conflicts = [&](const PlanStep* copy) { return !is_copy || MayConflict(*copy, step); };
      if (std::ranges::any_of(copies, conflicts)) {
        EmitBarrier(b_);
        copies.clear();
      }
      if (is_copy) EmitCopy(&copies.emplace_back(&step)->arrays[0], step.arrays[1]);
      if (step.kind == PlanStep::kKernel) EmitKernel(step);
      if (step.kind == PlanStep::kLoop) EmitLoop(step);
      if (step.kind == PlanStep::kBranch) EmitBranch(step);
    }
    if (!copies.empty()) EmitBarrier(b_);
  }

  // Buffers may be the same memory under two names, as an argument and its result are.
  static bool MayOverlap(const PlanArray& a, const PlanArray& b) {
    auto is_own = [](const PlanArray& array) {
      return array.buffer == PlanArray::kShared || array.buffer == PlanArray::kConstants;
    };
    if (a.buffer != b.buffer || a.index != b.index) return !is_own(a) && !is_own(b);
    return a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
  }

  static bool MayConflict(const PlanStep& a, const PlanStep& b) {
    return MayOverlap(a.arrays[1], b.arrays[0]) || MayOverlap(a.arrays[0], b.arrays[1]) ||
           MayOverlap(a.arrays[1], b.arrays[1]);
  }

  // Writes zeros if `from` is null.
  void EmitCopy(const PlanArray* from, const PlanArray& to) {
    const int64_t bytes = to.bytes;
    if (bytes == 0) return;
    const int64_t piece = std::min(bytes & -bytes, kGpuVectorBytes);
    llvm::Type* type = piece < 4 ? static_cast<llvm::Type*>(b_.getIntNTy(8 * piece))
                                 : llvm::FixedVectorType::get(b_.getInt32Ty(), piece / 4);
    Repeat(CeilDiv(bytes / piece, needs_.threads), [&](llvm::Value* round) {
      llvm::Value* i = b_.CreateAdd(b_.CreateMul(round, b_.getInt32(needs_.threads)), thread_);
      If(b_.CreateICmpULT(i, b_.getInt32(bytes / piece)), [&] {
        auto at = [&](const PlanArray& array) { return b_.CreateGEP(type, Pointer(array), i); };
        llvm::Value* value = llvm::Constant::getNullValue(type);
        if (from != nullptr) value = b_.CreateAlignedLoad(type, at(*from), llvm::Align(piece));
        b_.CreateAlignedStore(value, at(to), llvm::Align(piece));
      });
    });
  }

  void EmitKernel(const PlanStep& kernel) {
    std::vector<PlanArray> arrays = kernel.arrays;
    arrays.push_back({PlanArray::kWorkspace, 0, 0, PlanOf(*kernel.instruction).scratch_bytes});
    for (const Launch& launch : LaunchesOf(kernel, kernels_)) {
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
  llvm::Value* ReadScalar(const PlanArray& array) {
    llvm::Value* value = b_.CreateLoad(b_.getIntNTy(8 * array.bytes), Pointer(array));
    EmitBarrier(b_);
    return value;
  }

  llvm::Value* EmitCondition(const PlanStep& loop) {
    EmitSteps(loop.inner[0]);
    return b_.CreateIsNotNull(ReadScalar(loop.arrays[0]));
  }

  // In a kernel of one slice, a loop without a trip count lies inside one of no trips.
  void EmitLoop(const PlanStep& loop) {
    if (saved_ != nullptr) return EmitLoopInSlices(loop);
    if (loop.trip_count.value() == 0) return;
    Repeat(*loop.trip_count, [&](llvm::Value*) { EmitSteps(loop.inner[1]); });
  }

  // True is the first branch, and a number that is out of range the last.
  void EmitBranch(const PlanStep& branch) {
    llvm::Value* number = ReadScalar(branch.arrays[0]);
    if (branch.arrays[0].bytes == 1)
      number = b_.CreateZExt(b_.CreateIsNull(number), b_.getInt32Ty());
    llvm::Value* target = saved_ != nullptr ? Get(target_) : nullptr;
    for (size_t i = 0; i < branch.inner.size(); ++i) {
      const bool is_last = i + 1 == branch.inner.size();
      llvm::Value* is_taken = b_.CreateICmp(
          is_last ? llvm::CmpInst::ICMP_UGE : llvm::CmpInst::ICMP_EQ, number, b_.getInt32(i));
      if (target != nullptr) {  // On the way back, the selector's memory may hold something else.
        is_taken = b_.CreateSelect(b_.CreateIsNull(target), is_taken,
                                   IsAmongNext(target, CountLoops(branch.inner[i])));
      }
      If(is_taken, [&] { EmitSteps(branch.inner[i]); });
    }
  }

  GpuKernelTable& kernels_;
  const Needs& needs_;
  const SavedState* saved_;
  llvm::IRBuilder<> b_;
  llvm::Function* function_ = nullptr;
  llvm::Value* thread_ = nullptr;

  // Only for slices. The variables have the same values in all threads.
  llvm::AllocaInst* target_ = nullptr;  // The loop to go back to. 0 while steps are being run.
  llvm::AllocaInst* time_ = nullptr;    // That this slice has used.
  std::vector<llvm::AllocaInst*> counters_;
  llvm::BasicBlock* end_of_slice_ = nullptr;
  int64_t loops_ = 0;  // That have been emitted.
  int64_t depth_ = 0;
};

PlanSteps InSlices(const Launch& launch, const Needs& needs, const ResidentLayout& layout,
                   LaunchPlan& plan) {
  auto slice = [&](int32_t resumes, Launch::Role role) {
    Launch copy = launch;
    copy.scalars = {resumes, 0};
    if (!layout.slices) copy.role = role;
    return plan.AddLaunch(needs.instruction, needs.buffers, std::move(copy));
  };
  PlanStep first = slice(0, Launch::kFirstSlice);
  PlanStep loop{.kind = PlanStep::kLoop,
                .instruction = needs.instruction,
                .inner = {{}, {slice(1, Launch::kLaterSlice)}}};
  if (layout.slices) {
    loop.trip_count = *layout.slices - 1;
  } else {
    loop.arrays = {layout.saved->is_paused};
  }
  return {std::move(first), std::move(loop)};
}

}  // namespace

PlanSteps EmitResidentKernel(std::span<const PlanStep> steps, GpuKernelTable& kernels,
                             LaunchPlan& plan) {
  // The kernels' own shared memory comes first. If that leaves too little, the state does without.
  for (bool shares_state = true;; shares_state = false) {
    const ResidentLayout layout(steps, shares_state);
    Needs needs;
    needs.Add(layout.steps, kernels);
    needs.Add({PlanArray::kWorkspace, 0, 0, layout.workspace_bytes});
    const int64_t shared_bytes = needs.kernel_shared_bytes + layout.state_bytes;
    if (shares_state && shared_bytes > kernels.device().shared_bytes) continue;
    const SavedState* saved = layout.saved ? &*layout.saved : nullptr;
    const Launch launch{.function = ResidentEmitter(kernels, needs, saved).Emit(layout.steps),
                        .threads = needs.threads,
                        .shared_bytes = shared_bytes};
    if (saved != nullptr) return InSlices(launch, needs, layout, plan);
    return {plan.AddLaunch(needs.instruction, needs.buffers, launch)};
  }
}

}  // namespace hlocc
