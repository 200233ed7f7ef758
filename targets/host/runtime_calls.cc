// A pool only runs jobs, one for each worker. Handing out a kernel's tasks is done here, in the
// program itself, so that it works the same with a user's own threads.
//
// The tasks are dealt into one contiguous share for each job. Kernels mostly cut their arrays the
// same way, so a worker finds its input in its own cache. A job that finishes its share takes from
// the far end of the others', which evens out slow or absent workers. Each share has one counter,
// with the claims from its front in the low half and those from its back in the high half.
#include "targets/host/runtime_calls.h"

#include <llvm/IR/Module.h>

#include "lib/ir/custom_call.h"
#include "lib/text/provenance.h"
#include "targets/codegen/stack_usage.h"
#include "targets/host/abi.h"
#include "targets/host/float_mode.h"
#include "targets/host/signature.h"
#include "targets/runtime/hlocc_runtime.h"
#include "targets/runtime/rng_stream.h"

namespace hlocc {
namespace {

constexpr char kParallelForName[] = "hlocc.parallel_for";
constexpr int kMaxJobs = 128;
constexpr int kCounterStride = 128;  // Two cache lines, since processors fetch them in pairs.

// The fields of what the jobs of one kernel share.
enum WorkField : uint8_t { kTask, kClosure, kScratch, kCounters, kWorkerBytes, kTasks, kJobs };

llvm::FunctionType* TaskType(llvm::IRBuilder<>& b) {
  return llvm::FunctionType::get(b.getVoidTy(), {b.getPtrTy(), b.getInt64Ty(), b.getPtrTy()},
                                 false);
}

// for (i = 0; i < count; ++i) body(i), where `count` is an i64 of at least 1.
void EmitLoop(llvm::IRBuilder<>& b, llvm::Value* count,
              llvm::function_ref<void(llvm::Value*)> body) {
  llvm::BasicBlock* before = b.GetInsertBlock();
  llvm::BasicBlock* loop = NewBlock(b, "loop");
  b.CreateBr(loop);
  b.SetInsertPoint(loop);
  llvm::PHINode* index = b.CreatePHI(b.getInt64Ty(), 2);
  index->addIncoming(b.getInt64(0), before);
  body(index);
  llvm::Value* next = b.CreateAdd(index, b.getInt64(1));
  index->addIncoming(next, b.GetInsertBlock());
  llvm::BasicBlock* after = NewBlock(b, "done");
  b.CreateCondBr(b.CreateICmpULT(next, count), loop, after);
  b.SetInsertPoint(after);
}

llvm::Value* CounterOf(llvm::IRBuilder<>& b, llvm::Value* counters, llvm::Value* share) {
  return b.CreatePtrAdd(counters, b.CreateMul(share, b.getInt64(kCounterStride)));
}

// The `hlocc_job` of every kernel. A pool's thread may be in any floating-point mode.
llvm::Function* EmitJob(llvm::Module& module, llvm::Type* work_type) {
  llvm::IRBuilder<> b(module.getContext());
  llvm::Function* function =
      StartGlueFunction(b, module, "hlocc.job", b.getVoidTy(), {b.getPtrTy(), b.getInt32Ty()});
  llvm::SmallVector<llvm::Value*> work;
  for (auto [i, type] : llvm::enumerate(work_type->subtypes())) {
    work.push_back(b.CreateLoad(type, b.CreateStructGEP(work_type, function->getArg(0), i)));
  }
  llvm::Value* job = b.CreateZExt(function->getArg(1), b.getInt64Ty());
  llvm::Value* scratch = b.CreatePtrAdd(work[kScratch], b.CreateMul(job, work[kWorkerBytes]));

  llvm::Value* mode = EmitSetDefaultMode(b);
  EmitLoop(b, work[kJobs], [&](llvm::Value* distance) {
    llvm::Value* own = b.CreateIsNull(distance);
    llvm::Value* share = b.CreateURem(b.CreateAdd(job, distance), work[kJobs]);
    llvm::Value* start = b.CreateMul(share, work[kTasks]);
    llvm::Value* begin = b.CreateUDiv(start, work[kJobs]);
    llvm::Value* end = b.CreateUDiv(b.CreateAdd(start, work[kTasks]), work[kJobs]);
    llvm::Value* counter = CounterOf(b, work[kCounters], share);
    llvm::Value* step = b.CreateSelect(own, b.getInt64(1), b.getInt64(int64_t{1} << 32));

    // Branches on whether the counter's value leaves a task, and returns the one to take.
    llvm::BasicBlock* look = NewBlock(b, "look");
    llvm::BasicBlock* exhausted = NewBlock(b, "exhausted");
    auto if_any_left = [&](llvm::Value* claims, const char* then) {
      llvm::Value* front = b.CreateAdd(begin, b.CreateAnd(claims, UINT32_MAX));
      llvm::Value* back = b.CreateSub(end, b.CreateLShr(claims, 32));
      llvm::BasicBlock* some = NewBlock(b, then);
      b.CreateCondBr(b.CreateICmpSLT(front, back), some, exhausted);
      b.SetInsertPoint(some);
      return std::pair(front, back);
    };
    b.CreateBr(look);
    b.SetInsertPoint(look);
    // Reading first spares a finished share's cache line a write from every job.
    llvm::LoadInst* seen = b.CreateLoad(b.getInt64Ty(), counter);
    seen->setAtomic(llvm::AtomicOrdering::Monotonic);
    if_any_left(seen, "claim");
    const auto [front, back] =
        if_any_left(b.CreateAtomicRMW(llvm::AtomicRMWInst::Add, counter, step, llvm::Align(8),
                                      llvm::AtomicOrdering::Monotonic),
                    "run");
    llvm::Value* index = b.CreateSelect(own, front, b.CreateSub(back, b.getInt64(1)));
    b.CreateCall(TaskType(b), work[kTask], {work[kClosure], index, scratch});
    b.CreateBr(look);
    b.SetInsertPoint(exhausted);
  });
  EmitRestoreMode(b, mode);
  b.CreateRetVoid();
  return function;
}

// void (context, task, closure, tasks, scratch, worker_bytes, float_mode), for one task or more.
llvm::Function* GetParallelFor(llvm::Module& module, bool has_threads) {
  if (llvm::Function* known = module.getFunction(kParallelForName)) return known;
  llvm::IRBuilder<> b(module.getContext());
  llvm::Type* pointer = b.getPtrTy();
  llvm::Type* i64 = b.getInt64Ty();
  llvm::Function* function = StartGlueFunction(b, module, kParallelForName, b.getVoidTy(),
                                               {pointer, pointer, pointer, i64, pointer, i64, i64});
  llvm::Value* task = function->getArg(1);
  llvm::Value* closure = function->getArg(2);
  llvm::Value* tasks = function->getArg(3);
  llvm::Value* scratch = function->getArg(4);
  auto run_alone = [&] {
    EmitLoop(b, tasks,
             [&](llvm::Value* i) { b.CreateCall(TaskType(b), task, {closure, i, scratch}); });
    b.CreateRetVoid();
  };
  if (!has_threads) return run_alone(), function;

  llvm::Value* pool = LoadField(b, function->getArg(0), ContextField::kPool);
  llvm::Value* workers = b.CreateSExt(LoadField(b, pool, PoolField::kWorkers), i64);
  llvm::BasicBlock* alone = NewBlock(b, "alone");
  llvm::BasicBlock* together = NewBlock(b, "together");
  b.CreateCondBr(b.CreateICmpSGT(workers, b.getInt64(1)), together, alone);

  b.SetInsertPoint(alone);
  run_alone();

  b.SetInsertPoint(together);
  llvm::Value* jobs = workers;
  for (llvm::Value* limit : {tasks, static_cast<llvm::Value*>(b.getInt64(kMaxJobs))}) {
    jobs = b.CreateSelect(b.CreateICmpULT(jobs, limit), jobs, limit);
  }
  llvm::AllocaInst* counters =
      b.CreateAlloca(b.getInt8Ty(), b.CreateMul(jobs, b.getInt64(kCounterStride)));
  counters->setAlignment(llvm::Align(kCounterStride));
  // One stride more pays for the alignment.
  function->addFnAttr(kDynamicStackAttribute, std::to_string((kMaxJobs + 1) * kCounterStride));
  EmitLoop(b, jobs,
           [&](llvm::Value* j) { b.CreateStore(b.getInt64(0), CounterOf(b, counters, j)); });
  llvm::AllocaInst* work =
      EmitStackStruct(b, {task, closure, scratch, counters, function->getArg(5), tasks, jobs});
  EmitRestoreMode(b, function->getArg(6));
  b.CreateCall(
      llvm::FunctionType::get(b.getVoidTy(), {pointer, b.getInt32Ty(), pointer, pointer}, false),
      LoadField(b, pool, PoolField::kParallelFor),
      {pool, b.CreateTrunc(jobs, b.getInt32Ty()), EmitJob(module, work->getAllocatedType()), work});
  EmitSetDefaultMode(b);
  b.CreateRetVoid();
  return function;
}

llvm::FunctionType* CallbackType(llvm::IRBuilder<>& b) {
  return llvm::FunctionType::get(b.getInt32Ty(), {b.getPtrTy()}, false);
}

// i32 (callback, call, float_mode), which turns what the callback does into one of the fixed error
// codes. A collective does some of the module's own arithmetic, so it stays in the default mode.
llvm::Function* GetCallHost(llvm::Module& module, bool is_collective) {
  const char* name = is_collective ? "hlocc.call_collective" : "hlocc.call_host";
  if (llvm::Function* known = module.getFunction(name)) return known;
  llvm::IRBuilder<> b(module.getContext());
  llvm::Function* function = StartGlueFunction(b, module, name, b.getInt32Ty(),
                                               {b.getPtrTy(), b.getPtrTy(), b.getInt64Ty()});
  EmitReturnIf(b, b.CreateIsNull(function->getArg(0)), b.getInt32(HLOCC_ERROR_NO_CALLBACK));
  if (!is_collective) EmitRestoreMode(b, function->getArg(2));
  llvm::Value* status = b.CreateCall(CallbackType(b), function->getArg(0), {function->getArg(1)});
  EmitSetDefaultMode(b);
  b.CreateRet(b.CreateSelect(b.CreateIsNull(status), status, b.getInt32(HLOCC_ERROR_CALLBACK)));
  return function;
}

// void (context, text, length), which writes as much of the text as the caller has room for.
llvm::Function* GetSetMessage(llvm::Module& module) {
  constexpr char kName[] = "hlocc.set_message";
  if (llvm::Function* known = module.getFunction(kName)) return known;
  llvm::IRBuilder<> b(module.getContext());
  llvm::IntegerType* size = SizeType(module);
  llvm::Function* function =
      StartGlueFunction(b, module, kName, b.getVoidTy(), {b.getPtrTy(), b.getPtrTy(), size});
  llvm::Value* message = LoadField(b, function->getArg(0), ContextField::kErrorMessage);
  llvm::Value* room = LoadField(b, function->getArg(0), ContextField::kErrorMessageBytes);
  EmitReturnIf(b, b.CreateOr(b.CreateIsNull(message), b.CreateIsNull(room)), nullptr);
  llvm::Value* length = b.CreateBinaryIntrinsic(llvm::Intrinsic::umin, function->getArg(2),
                                                b.CreateSub(room, llvm::ConstantInt::get(size, 1)));
  b.CreateMemCpy(message, {}, function->getArg(1), {}, length);
  b.CreateStore(b.getInt8(0), b.CreatePtrAdd(message, length));
  b.CreateRetVoid();
  return function;
}

llvm::Value* DeclareCustomCall(llvm::IRBuilder<>& b, llvm::Module& module,
                               const std::string& name) {
  llvm::GlobalValue* other = module.getNamedValue(name);
  if (other != nullptr && other->hasLocalLinkage()) other->setName(name + ".local");
  return module.getOrInsertFunction(name, CallbackType(b)).getCallee();
}

// An array of `hlocc_buffer`.
llvm::Value* EmitBuffers(llvm::IRBuilder<>& b, const Shape& shape,
                         std::span<llvm::Value* const> pointers) {
  llvm::SmallVector<llvm::Value*> fields;
  for (auto [pointer, array] : llvm::zip_equal(pointers, ArrayLeaves(shape))) {
    fields.append({pointer, EmitShape(*b.GetInsertBlock()->getModule(), array)});
  }
  return EmitStackStruct(b, fields);
}

// An i64 from the operating system's generator. Zero where there is no system.
llvm::Value* EmitEntropy(llvm::IRBuilder<>& b, llvm::Module& module) {
  const llvm::Triple& triple = module.getTargetTriple();
  llvm::Value* bits = EmitStackStruct(b, {b.getInt64(0)});
  llvm::Value* bytes = llvm::ConstantInt::get(SizeType(module), sizeof(uint64_t));
  if (triple.isOSWindows()) {
    for (const int half : {0, 1}) {
      b.CreateCall(module.getOrInsertFunction("rand_s", b.getInt32Ty(), b.getPtrTy()),
                   {b.CreateConstGEP1_32(b.getInt32Ty(), bits, half)});
    }
  } else if (triple.isAndroid() || triple.isOSDarwin()) {
    // Android has getentropy only from version 9, and on iOS it is not public.
    b.CreateCall(
        module.getOrInsertFunction("arc4random_buf", b.getVoidTy(), b.getPtrTy(), bytes->getType()),
        {bits, bytes});
  } else if (triple.getOS() != llvm::Triple::UnknownOS) {
    b.CreateCall(
        module.getOrInsertFunction("getentropy", b.getInt32Ty(), b.getPtrTy(), bytes->getType()),
        {bits, bytes});
  }
  return b.CreateLoad(b.getInt64Ty(), bits);
}

// i64 (context).
llvm::Function* EmitRngStreamFunction(llvm::Module& module) {
  llvm::IRBuilder<> b(module.getContext());
  llvm::Type* i64 = b.getInt64Ty();
  llvm::Function* function =
      StartGlueFunction(b, module, "hlocc.next_rng_stream", i64, {b.getPtrTy()});
  llvm::Value* context = function->getArg(0);
  llvm::Value* device = LoadDevice(b, LoadField(b, context, ContextField::kCollectives));
  llvm::Value* offset = b.CreateMul(b.CreateSExt(device, i64), b.getInt64(HLOCC_RNG_DEVICE_STEP));
  auto advance = [&](llvm::Value* seed) {
    return b.CreateAdd(
        offset, b.CreateAtomicRMW(llvm::AtomicRMWInst::Add, seed, b.getInt64(HLOCC_RNG_CALL_STEP),
                                  llvm::Align(8), llvm::AtomicOrdering::Monotonic));
  };
  llvm::Value* seed =
      LoadField(b, ContextWith(b, context, ContextField::kSeed), ContextField::kSeed);
  llvm::BasicBlock* seeded = NewBlock(b, "seeded");
  llvm::BasicBlock* unseeded = NewBlock(b, "unseeded");
  b.CreateCondBr(b.CreateIsNull(seed), unseeded, seeded);
  b.SetInsertPoint(seeded);
  b.CreateRet(advance(seed));

  b.SetInsertPoint(unseeded);
  auto* own =
      new llvm::GlobalVariable(module, i64, /*isConstant=*/false,
                               llvm::GlobalValue::InternalLinkage, b.getInt64(0), "hlocc.own_seed");
  llvm::Value* stream = advance(own);
  b.CreateRet(b.CreateAdd(stream, EmitEntropy(b, module)));
  return function;
}

}  // namespace

void EmitParallelFor(llvm::IRBuilder<>& b, const Host& host, llvm::Function* task,
                     llvm::Value* closure, llvm::Value* count, llvm::Value* worker_scratch,
                     llvm::Value* worker_bytes) {
  b.CreateCall(GetParallelFor(*task->getParent(), host.has_threads),
               {host.context, task, closure, count, worker_scratch, worker_bytes, host.float_mode});
}

void EmitSetMessage(llvm::IRBuilder<>& b, llvm::Value* context, std::string_view text) {
  llvm::Module& module = *b.GetInsertBlock()->getModule();
  b.CreateCall(GetSetMessage(module), {context, EmitString(module, text),
                                       llvm::ConstantInt::get(SizeType(module), text.size())});
}

llvm::Value* EmitWorkers(llvm::IRBuilder<>& b, const Host& host, int64_t most) {
  if (!host.has_threads) return b.getInt64(1);
  llvm::Value* pool = LoadField(b, host.context, ContextField::kPool);
  llvm::Value* workers = b.CreateSExt(LoadField(b, pool, PoolField::kWorkers), b.getInt64Ty());
  workers = b.CreateBinaryIntrinsic(llvm::Intrinsic::smax, workers, b.getInt64(1));
  return b.CreateBinaryIntrinsic(llvm::Intrinsic::smin, workers, b.getInt64(most));
}

bool UsesThreads(const llvm::Module& module) {
  return module.getFunction(kParallelForName) != nullptr;
}

llvm::Value* EmitHostCall(llvm::IRBuilder<>& b, const Host& host, const Instruction& inst,
                          std::span<llvm::Value* const> operands,
                          std::span<llvm::Value* const> results) {
  llvm::Module& module = *b.GetInsertBlock()->getModule();
  llvm::Value* const context = host.context;
  const std::optional<Primitive> primitive = PrimitiveOf(inst);
  if (IsCustomCall(inst, CustomCallKind::kFailure)) {
    EmitSetMessage(b, context, inst.Get(attr::kBackendConfig));
    return b.getInt32(HLOCC_ERROR_ASSERTION);
  }
  llvm::Value* const none = llvm::Constant::getNullValue(b.getPtrTy());
  llvm::Value* source_line = none;
  llvm::Value* callback;
  const std::string* config;
  if (primitive) {
    callback = LoadField(b, LoadField(b, context, ContextField::kCollectives), *primitive);
    config = &inst.Get(attr::kLabel);
  } else if (IsCustomCall(inst, CustomCallKind::kPythonCallback)) {
    callback = LoadField(b, ContextWith(b, context, ContextField::kPythonCallback),
                         ContextField::kPythonCallback);
    config = &inst.Get(attr::kBackendConfig);
    const std::string line = SourceLineOf(inst);
    source_line = EmitString(module, line);
    EmitSetMessage(b, b.CreateSelect(b.CreateIsNull(callback), context, none),
                   NoPythonMessage(line));
  } else if (inst.Is(Opcode::kCustomCall)) {
    callback = DeclareCustomCall(b, module, inst.Get(attr::kCustomCallTarget));
    config = &inst.Get(attr::kBackendConfig);
  } else {
    const bool infeed = inst.Is(Opcode::kInfeed);
    callback = LoadField(b, context, infeed ? ContextField::kInfeed : ContextField::kOutfeed);
    config = &inst.Get(infeed ? attr::kInfeedConfig : attr::kOutfeedConfig);
  }
  std::vector<Shape> operand_shapes;
  for (const Instruction* operand : inst.operands()) operand_shapes.push_back(operand->shape());
  llvm::Value* call = EmitStackStruct(
      b, {b.getInt32(operands.size()), b.getInt32(results.size()),
          EmitBuffers(b, Shape::Tuple(std::move(operand_shapes)), operands),
          EmitBuffers(b, inst.shape(), results), EmitString(module, *config),
          llvm::ConstantInt::get(SizeType(module), config->size()), context, source_line});
  return b.CreateCall(GetCallHost(module, primitive.has_value()),
                      {callback, call, host.float_mode});
}

llvm::Value* EmitNextRngStream(llvm::IRBuilder<>& b, const Host& host) {
  return b.CreateCall(EmitRngStreamFunction(*b.GetInsertBlock()->getModule()), {host.context});
}

}  // namespace hlocc
