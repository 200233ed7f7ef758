// A kernel is one or more functions, which are launched in turn. This is one of them while it is
// being emitted: its arrays, its threads, and the ways in which those work together.
//
// Thread and block numbers are variables of the index expressions, so the element emitter sees
// which loads are aligned vectors. It also places each load at the outermost level at which its
// index is known: whatever must follow a barrier is emitted inside LoopBuilder::Fence.
#pragma once

#include "passes/planning/plan_request.h"
#include "targets/codegen/elements/element_emitter.h"
#include "targets/gpu/kernels/gpu_kernel_table.h"
#include "targets/gpu/kernels/nvptx.h"

namespace hlocc {

// One kernel to emit, and the launches that it has so far.
struct GpuJob {
  llvm::Module& module;
  const GpuDevice& device;
  ArithmeticOptions arithmetic;
  const Kernel& kernel;
  std::optional<Residence> residence;
  std::vector<Launch> launches;

  const KernelPlan& plan() const { return PlanOf(kernel.instruction()); }
};

class GpuFunction {
 public:
  // `role` ends the function's name, and may be empty. It takes `scalars` numbers from each launch.
  GpuFunction(GpuJob& job, std::string_view role, int64_t blocks, int64_t threads, int scalars = 0);

  // Ends the function, and appends a launch of it to the job's. To launch it again, append a
  // copy of that with other scalars.
  void Finish(std::vector<int32_t> scalars = {});

  GpuJob& job() { return job_; }
  llvm::IRBuilder<>& ir() { return b_; }
  LoopBuilder& loops() { return loops_; }
  IndexContext& indices() { return loops_.indices(); }
  // Reads the kernel's inputs.
  ElementEmitter& emitter() { return emitter_; }

  const std::vector<ArrayRef>& inputs() const { return inputs_; }
  const std::vector<ArrayRef>& outputs() const { return outputs_; }
  ArrayRef Workspace(const ScratchArray& array);
  // New shared memory.
  ArrayRef Shared(ElementType type, Dims sizes);
  // Runs `emit`, and then hands out again the shared memory that it took.
  void BorrowShared(absl::FunctionRef<void()> emit);
  // Runs `emit` with the thread and block numbers read anew, so that nothing which was computed
  // from them earlier holds a register until then. Not for a resident kernel.
  void StartAfresh(absl::FunctionRef<void()> emit);
  IndexExpr Scalar(int number, IndexRange range);

  int64_t threads() const { return launch_.threads; }
  int64_t blocks() const { return launch_.grid[0]; }
  const IndexExpr& thread() const { return thread_; }  // In its block.
  const IndexExpr& block() const { return block_; }
  Share InBlock() const { return {thread_, threads()}; }
  Share InGrid() const { return {block_ * threads() + thread_, blocks() * threads()}; }

  // Runs `body` if `e` lies in `range`, with an equal index whose loads stay inside the test.
  void IfIn(const IndexExpr& e, IndexRange range, absl::FunctionRef<void(const IndexExpr&)> body);
  // Deals out [0, count) to the threads of `team`, neighbours to neighbours. A thread's items are
  // straight-line code if it has no more than `unroll`.
  void ForEachItem(int64_t count, const Share& team, int64_t unroll,
                   absl::FunctionRef<void(const IndexExpr&)> body);

  // All threads of the block must get here. Their earlier stores are then visible to each other.
  void Barrier();
  // Any value in register form, from another thread of the warp, all of which must get here: that
  // whose number differs in the bits of `mask`, that `distance` below (or the thread's own, if
  // there is none), and that of lane `lane`, an i32.
  llvm::Value* ShuffleXor(llvm::Value* value, int mask);
  llvm::Value* ShuffleUp(llvm::Value* value, int distance);
  llvm::Value* ShuffleFrom(llvm::Value* value, llvm::Value* lane);

  // Inline PTX, with side effects unless it is `pure`. A struct `result` has one field an output.
  llvm::Value* Ptx(llvm::Type* result, std::string_view text, std::string_view constraints,
                   llvm::ArrayRef<llvm::Value*> operands, bool pure = false);

 private:
  llvm::Function* Start(std::string_view role, int scalars);
  std::vector<ArrayRef> Arrays(bool results);
  IndexExpr BindNumber(int64_t count, absl::FunctionRef<llvm::Value*()> number);
  llvm::Value* Shuffle(llvm::Intrinsic::ID id, llvm::Value* value, llvm::Value* lane, int clamp);
  void DropUnusedArrays();

  GpuJob& job_;
  Launch launch_;
  int64_t shared_used_ = 0;
  int array_count_;  // With the workspace.
  llvm::IRBuilder<> b_;
  llvm::Function* function_;
  LoopBuilder loops_;
  std::vector<ArrayRef> inputs_;
  std::vector<ArrayRef> outputs_;
  ElementEmitter emitter_;
  IndexExpr thread_;
  IndexExpr block_;
};

// Emits a function in which each thread runs `body` for one item of [0, count).
void LaunchForEachItem(GpuJob& job, std::string_view role, int64_t count,
                       absl::FunctionRef<void(GpuFunction&, const IndexExpr&)> body);

}  // namespace hlocc
