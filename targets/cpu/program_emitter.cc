// The program plan becomes one function, in which loops and branches are its own control flow.
// Each function of the plan is another, with the same arguments and then its part of the arena.

#include "targets/cpu/program_emitter.h"

#include <llvm/IR/Module.h>

#include "lib/analysis/arena.h"
#include "lib/ir/kernel_plan.h"
#include "targets/cpu/kernels/kernel_emitter.h"
#include "targets/cpu/kernels/kernel_table.h"
#include "targets/cpu/kernels/routine_call.h"
#include "targets/cpu/planning/library_plan.h"
#include "targets/cpu/planning/scratch_plan.h"
#include "targets/cpu/planning/tuning.h"
#include "targets/cpu/profile.h"
#include "targets/host/abi.h"
#include "targets/host/runtime_calls.h"

namespace hlocc {
namespace {

constexpr int64_t kMaxConstantInIr = 4096;

class ProgramEmitter {
 public:
  ProgramEmitter(const ProgramPlan& plan, const ArithmeticOptions& arithmetic,
                 const CpuFeatures& features, std::optional<ProfileCounters> profile,
                 ConstantPool& pool, llvm::Module& out)
      : plan_(plan),
        pool_(pool),
        out_(out),
        b_(out.getContext()),
        features_(features),
        kernels_(out, arithmetic, features),
        profile_(std::move(profile)),
        arena_(profile_ ? profile_->bytes() : 0),
        constants_(plan.constants.size()),
        stack_(plan.stack_bytes.size()),
        alternating_(plan.alternating_arrays) {}

  CpuProgram Emit() && {
    const ScratchPlan scratch = PlanScratch(plan_);
    program_.shared_bytes = arena_ + scratch.shared_bytes;
    program_.worker_bytes = scratch.worker_bytes;
    for (const PlanFunction& function : plan_.functions)
      functions_.push_back(EmitFunction(function.steps, /*is_entry=*/false));
    program_.entry = EmitFunction(plan_.steps, /*is_entry=*/true);
    return program_;
  }

 private:
  struct StoredConstant {
    llvm::Value* global = nullptr;
    int64_t offset_in_file = 0;
  };

  struct Alternating {
    llvm::PHINode* current;
    llvm::PHINode* next;
  };

  llvm::Function* EmitFunction(const PlanSteps& steps, bool is_entry) {
    llvm::Type* ptr = b_.getPtrTy();
    std::vector<llvm::Type*> parameters = {ptr, ptr, ptr, ptr, b_.getInt64Ty()};
    if (!is_entry) parameters.push_back(ptr);
    open_ = {.is_entry = is_entry};
    open_.function = llvm::Function::Create(
        llvm::FunctionType::get(b_.getInt32Ty(), parameters, false),
        llvm::Function::InternalLinkage, is_entry ? "main" : "shared.steps", out_);
    open_.function->setDoesNotThrow();
    if (!is_entry) open_.function->addFnAttr(llvm::Attribute::NoInline);
    b_.SetInsertPoint(NewBlock("entry"));
    EmitSteps(steps);
    b_.CreateRet(b_.getInt32(0));
    return open_.function;
  }

  llvm::Value* Argument(int number) const { return open_.function->getArg(number); }
  Host TheHost() {
    return {
        .context = Argument(3), .float_mode = Argument(4), .has_threads = features_.has_threads};
  }

  llvm::BasicBlock* NewBlock(const char* name) {
    return llvm::BasicBlock::Create(b_.getContext(), name, open_.function);
  }

  llvm::AllocaInst* Alloca(int64_t bytes) {
    llvm::BasicBlock& entry = open_.function->getEntryBlock();
    llvm::AllocaInst* memory = llvm::IRBuilder<>(&entry, entry.begin())
                                   .CreateAlloca(llvm::ArrayType::get(b_.getInt8Ty(), bytes));
    memory->setAlignment(llvm::Align(features_.has_vectors ? 16 : 8));
    return memory;
  }

  StoredConstant Store(const Instruction& constant) {
    llvm::GlobalVariable* global = nullptr;
    const int64_t bytes = constant.shape().byte_size();
    if (bytes <= kMaxConstantInIr) {
      const llvm::StringRef data(reinterpret_cast<const char*>(constant.literal().data()), bytes);
      llvm::Constant* value = llvm::ConstantDataArray::getRaw(data, bytes, b_.getInt8Ty());
      global = new llvm::GlobalVariable(out_, value->getType(), true,
                                        llvm::GlobalValue::PrivateLinkage, value, "constant.small");
    } else {
      const ConstantPool::Place place = pool_.Add(constant.literal());
      if (place.symbol.empty()) return {.offset_in_file = place.offset};
      global = DeclareData(out_, place.symbol, bytes);
    }
    const int64_t alignment = bytes < kArenaAlignment ? 16 : kArenaAlignment;
    global->setAlignment(llvm::Align(features_.has_vectors ? alignment : 8));
    return {global};
  }

  llvm::Value* Offset(llvm::Value* base, int64_t bytes) {
    return bytes == 0 ? base : b_.CreateConstGEP1_64(b_.getInt8Ty(), base, bytes);
  }

  // Addresses are worked out where they are used, which keeps them out of registers in between.
  llvm::Value* Pointer(const PlanArray& array) {
    const int64_t i = array.index;
    switch (array.buffer) {
      case PlanArray::kArgument:
      case PlanArray::kResult:
        return b_.CreateLoad(b_.getPtrTy(),
                             Offset(Argument(array.buffer == PlanArray::kArgument ? 0 : 1),
                                    i * out_.getDataLayout().getPointerSize()));
      case PlanArray::kConstants:
        if (!constants_[i]) constants_[i] = Store(*plan_.constants[i]);
        if (constants_[i]->global != nullptr) return constants_[i]->global;
        return Offset(LoadWeights(b_, Argument(3)), constants_[i]->offset_in_file);
      case PlanArray::kStack:
        if (stack_[i] == nullptr) stack_[i] = Alloca(plan_.stack_bytes[i]);
        return stack_[i];
      case PlanArray::kCurrent:
        return alternating_[i].current;
      case PlanArray::kNext:
        return alternating_[i].next;
      default:
        return open_.is_entry ? Offset(Argument(2), arena_ + array.offset)
                              : Offset(Argument(5), array.offset);
    }
  }

  Values Pointers(std::span<const PlanArray> arrays) {
    Values pointers;
    for (const PlanArray& array : arrays) pointers.push_back(Pointer(array));
    return pointers;
  }

  void Copy(llvm::Value* from, llvm::Value* to, int64_t bytes, bool may_be_same) {
    llvm::BasicBlock* after = nullptr;
    if (may_be_same) {
      llvm::BasicBlock* copy = NewBlock("copy");
      after = NewBlock("copied");
      b_.CreateCondBr(b_.CreateICmpNE(from, to), copy, after);
      b_.SetInsertPoint(copy);
    }
    if (const int64_t tasks =
            std::min(bytes / cpu_tuning::kCopiedBytesInTask, cpu_tuning::kMostTasks);
        tasks >= cpu_tuning::kMinParts && features_.has_threads) {
      EmitParallelFor(b_, TheHost(), kernels_.FunctionToCopy(bytes, tasks),
                      PointerTable({from, to}), b_.getInt64(tasks), Argument(2), b_.getInt64(0));
    } else {
      b_.CreateMemCpy(to, llvm::MaybeAlign(), from, llvm::MaybeAlign(), bytes);
    }
    if (after == nullptr) return;
    b_.CreateBr(after);
    b_.SetInsertPoint(after);
  }

  void EmitSteps(const PlanSteps& steps) {
    for (const PlanStep& step : steps) EmitStep(step);
  }

  void EmitStep(const PlanStep& step) {
    switch (step.kind) {
      case PlanStep::kKernel:
        return EmitKernelCall(*step.instruction, Pointers(step.arrays));
      case PlanStep::kCopy: {
        const Values ends = Pointers(step.arrays);
        const bool may_be_donated = step.arrays[0].buffer == PlanArray::kArgument &&
                                    step.arrays[1].buffer == PlanArray::kResult;
        return Copy(ends[0], ends[1], step.arrays[0].bytes, may_be_donated);
      }
      case PlanStep::kLoop:
        return EmitLoop(step);
      case PlanStep::kBranch:
        return EmitBranch(step);
      case PlanStep::kHost:
        return EmitCallOfHost(*step.instruction, Pointers(step.arrays));
      case PlanStep::kCall:
        return EmitCall(step.number, Pointers(step.arrays));
      case PlanStep::kRngStream:
        if (open_.rng_stream == nullptr) open_.rng_stream = EmitNextRngStream(b_, TheHost());
        b_.CreateStore(open_.rng_stream, Pointer(step.arrays[0]));
    }
  }

  void EmitKernelCall(const Instruction& inst, Values buffers) {
    const KernelPlan& plan = PlanOf(inst);
    llvm::Value* start = profile_ ? Clock() : nullptr;
    if (plan.is_inline) {
      kernels_.EmitInline(b_, inst, buffers);
    } else {
      EmitSteppedTasks(inst, std::move(buffers));
    }
    if (profile_) {
      llvm::Value* elapsed = b_.CreateSub(Clock(), start);
      profile_->EmitCount(b_, Argument(2), inst, elapsed);
    }
  }

  // What the steps share lies after the arena, and before the workers' memory.
  void EmitSteppedTasks(const Instruction& inst, Values buffers) {
    const LibraryPlan routine = StepsOf(inst);
    const int64_t shared = arena_ + plan_.arena_bytes;
    if (routine.steps == 1) return EmitTasks(inst, std::move(buffers), shared);
    const lanes::Context context{b_, {}};
    const lanes::Lanes zero(context, b_.getInt64(0));
    hlocc::EmitLoop(zero, zero + routine.steps, 1, [&](lanes::Lanes step) {
      buffers.push_back(b_.CreateIntToPtr(step.value(), b_.getPtrTy()));
      buffers.push_back(Offset(Argument(2), shared));
      EmitTasks(inst, buffers, shared + routine.shared_bytes);
    });
  }

  void EmitTasks(const Instruction& inst, Values buffers, int64_t scratch_offset) {
    const KernelPlan& plan = PlanOf(inst);
    llvm::Value* tasks = b_.getInt64(plan.tasks);
    if (HasTaskForEachWorker(plan)) {
      tasks = EmitWorkers(b_, TheHost(), plan.tasks);
      buffers.push_back(b_.CreateIntToPtr(tasks, b_.getPtrTy()));
    }
    llvm::Value* table = PointerTable(buffers);
    llvm::Value* scratch = Offset(Argument(2), scratch_offset);
    llvm::Function* function = kernels_.FunctionFor(inst);
    if (plan.tasks > 1) {
      EmitParallelFor(b_, TheHost(), function, table, tasks, scratch,
                      b_.getInt64(program_.worker_bytes));
    } else {
      b_.CreateCall(function, {table, b_.getInt64(0), scratch});
    }
  }

  llvm::Value* Clock() {
    if (open_.clock == nullptr) open_.clock = Alloca(16);
    return ProfileCounters::EmitClock(b_, open_.clock);
  }

  // All calls fill the same table, which grows to the longest.
  llvm::Value* PointerTable(const Values& pointers) {
    if (open_.table == nullptr) open_.table = Alloca(0);
    if (open_.table->getAllocatedType()->getArrayNumElements() < pointers.size()) {
      open_.table->setAllocatedType(llvm::ArrayType::get(b_.getPtrTy(), pointers.size()));
    }
    for (size_t i = 0; i < pointers.size(); ++i) {
      b_.CreateStore(pointers[i], b_.CreateConstGEP1_64(b_.getPtrTy(), open_.table, i));
    }
    return open_.table;
  }

  void EmitCallOfHost(const Instruction& inst, std::span<llvm::Value* const> arrays) {
    const size_t results = std::ranges::count_if(inst.shape().Leaves(), &Shape::is_array);
    ReturnIfFailed(EmitHostCall(b_, TheHost(), inst, arrays.first(arrays.size() - results),
                                arrays.last(results)));
  }

  void EmitCall(int64_t number, Values arrays) {
    llvm::Value* arena = arrays.back();
    arrays.pop_back();
    llvm::Value* table = PointerTable(arrays);
    llvm::Value* results =
        b_.CreateConstGEP1_64(b_.getPtrTy(), table, plan_.functions[number].arguments);
    ReturnIfFailed(b_.CreateCall(functions_[number],
                                 {table, results, Argument(2), Argument(3), Argument(4), arena}));
  }

  void ReturnIfFailed(llvm::Value* status) {
    llvm::BasicBlock* failed = NewBlock("failed");
    llvm::BasicBlock* next = NewBlock("called");
    b_.CreateCondBr(b_.CreateIsNull(status), next, failed);
    llvm::ReturnInst::Create(b_.getContext(), status, failed);
    b_.SetInsertPoint(next);
  }

  void EmitLoop(const PlanStep& loop) {
    llvm::BasicBlock* header = NewBlock("while");
    for (const Alternation& array : loop.alternations) {
      auto phi = [&](const PlanArray& first) {
        llvm::PHINode* node = llvm::PHINode::Create(b_.getPtrTy(), 2, "buffer", header);
        node->addIncoming(Pointer(first), b_.GetInsertBlock());
        return node;
      };
      alternating_[array.index] = {phi(array.home), phi(array.spare)};
    }
    b_.CreateBr(header);
    b_.SetInsertPoint(header);

    llvm::Value* flag = Pointer(loop.arrays[0]);
    EmitSteps(loop.inner[0]);
    llvm::BasicBlock* body = NewBlock("body");
    llvm::BasicBlock* after = NewBlock("after");
    b_.CreateCondBr(b_.CreateIsNotNull(b_.CreateLoad(b_.getInt8Ty(), flag)), body, after);

    b_.SetInsertPoint(body);
    EmitSteps(loop.inner[1]);
    for (const Alternation& array : loop.alternations) {
      const auto [current, next] = alternating_[array.index];
      current->addIncoming(next, b_.GetInsertBlock());
      next->addIncoming(current, b_.GetInsertBlock());
    }
    b_.CreateBr(header);

    b_.SetInsertPoint(after);
    for (const Alternation& array : loop.alternations) {
      Copy(alternating_[array.index].current, Pointer(array.home), array.spare.bytes,
           /*may_be_same=*/true);
    }
  }

  void EmitBranch(const PlanStep& branch) {
    llvm::Value* pointer = Pointer(branch.arrays[0]);
    llvm::Value* number =
        branch.instruction->operand(0)->type() == ElementType::kPred
            ? b_.CreateZExt(b_.CreateIsNull(b_.CreateLoad(b_.getInt8Ty(), pointer)),
                            b_.getInt32Ty())
            : b_.CreateLoad(b_.getInt32Ty(), pointer);
    llvm::BasicBlock* last = NewBlock("branch");  // Also for a number that is out of range.
    llvm::SwitchInst* choice = b_.CreateSwitch(number, last);
    llvm::BasicBlock* after = NewBlock("after");
    for (size_t i = 0; i < branch.inner.size(); ++i) {
      llvm::BasicBlock* block = i + 1 == branch.inner.size() ? last : NewBlock("branch");
      if (block != last) choice->addCase(b_.getInt32(i), block);
      b_.SetInsertPoint(block);
      EmitSteps(branch.inner[i]);
      b_.CreateBr(after);
    }
    b_.SetInsertPoint(after);
  }

  const ProgramPlan& plan_;
  ConstantPool& pool_;
  llvm::Module& out_;
  llvm::IRBuilder<> b_;
  const CpuFeatures& features_;
  KernelTable kernels_;
  std::optional<ProfileCounters> profile_;
  int64_t arena_;  // Where it starts in the scratch: after the profile's counters.
  CpuProgram program_;
  std::vector<std::optional<StoredConstant>> constants_;
  Values stack_;
  std::vector<Alternating> alternating_;
  std::vector<llvm::Function*> functions_;
  struct {
    bool is_entry = false;
    llvm::Function* function = nullptr;
    llvm::AllocaInst* table = nullptr;
    llvm::Value* clock = nullptr;
    llvm::Value* rng_stream = nullptr;
  } open_;  // The function that is being emitted.
};

}  // namespace

absl::StatusOr<CpuProgram> EmitProgram(const Module& module, const CompileOptions& options,
                                       const CpuFeatures& features, ConstantPool& pool,
                                       llvm::Module& out) {
  HLOCC_ASSIGN_OR_RETURN(const ProgramPlan plan, PlanCpuProgram(module, options.dump, features));
  const ArithmeticOptions arithmetic = {.fp = options.fp,
                                        .has_fma = features.has_fma,
                                        .has_f16_conversions = features.has_f16_conversions,
                                        .has_f64 = features.has_f64,
                                        .widens_functions = features.widens_functions,
                                        .wants_small_code = features.wants_small_code};
  return ProgramEmitter(plan, arithmetic, features,
                        options.profile ? std::optional(ProfileCounters(module)) : std::nullopt,
                        pool, out)
      .Emit();
}

}  // namespace hlocc
