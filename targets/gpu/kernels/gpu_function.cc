#include "targets/gpu/kernels/gpu_function.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

namespace hlocc {

GpuFunction::GpuFunction(GpuJob& job, std::string_view role, int64_t blocks, int64_t threads,
                         int scalars)
    : job_(job),
      launch_{.grid = {blocks, 1, 1}, .threads = threads},
      array_count_(static_cast<int>(job.kernel.instruction().operand_count() +
                                    job.kernel.instruction().shape().leaf_count() + 1)),
      b_(job.module.getContext()),
      function_(Start(role, scalars)),
      loops_(b_, {.narrow_indices = true}),
      inputs_(Arrays(/*results=*/false)),
      outputs_(Arrays(/*results=*/true)),
      emitter_(loops_, job.arithmetic, job.kernel, inputs_),
      thread_(BindNumber(threads, [&] { return EmitThreadNumber(b_, threads); })),
      block_(BindNumber(blocks, [&]() -> llvm::Value* {
        if (job.residence) return function_->getArg(function_->arg_size() - 1);
        return EmitBlockNumber(b_, blocks);
      })) {}

llvm::Function* GpuFunction::Start(std::string_view role, int scalars) {
  std::vector<llvm::Type*> parameters(array_count_, b_.getPtrTy(kGlobalSpace));
  for (size_t i = 0; job_.residence && i < job_.residence->is_shared.size(); ++i) {
    if (job_.residence->is_shared[i]) parameters[i] = b_.getPtrTy(kSharedSpace);
  }
  parameters.insert(parameters.end(), scalars + (job_.residence ? 1 : 0), b_.getInt32Ty());
  launch_.function = NewFunctionName(job_.module, job_.kernel.instruction(), role);
  auto* function =
      llvm::Function::Create(llvm::FunctionType::get(b_.getVoidTy(), parameters, false),
                             llvm::Function::ExternalLinkage, launch_.function, job_.module);
  b_.SetInsertPoint(llvm::BasicBlock::Create(b_.getContext(), "entry", function));
  return function;
}

std::vector<ArrayRef> GpuFunction::Arrays(bool results) {
  const Instruction& inst = job_.kernel.instruction();
  std::vector<ArrayRef> arrays;
  auto add = [&](const Shape& shape) {
    const int64_t number = (results ? inst.operand_count() : 0) + std::ssize(arrays);
    arrays.push_back(ArrayRef::Of(function_->getArg(number), shape));
    arrays.back().alignment = kGpuVectorBytes;
  };
  if (results) {
    for (const Shape& shape : inst.shape().Leaves()) add(shape);
  } else {
    for (const Instruction* operand : inst.operands()) add(operand->shape());
  }
  return arrays;
}

IndexExpr GpuFunction::BindNumber(int64_t count, absl::FunctionRef<llvm::Value*()> number) {
  if (count == 1) return 0;
  return loops_.Bind(loops_.Here(b_.CreateZExt(number(), b_.getInt64Ty())), {0, count - 1});
}

ArrayRef GpuFunction::Workspace(const ScratchArray& array) {
  HLOCC_CHECK(array.offset + array.shape.byte_size() <= job_.plan().scratch_bytes);
  llvm::Value* start = function_->getArg(array_count_ - 1);
  ArrayRef ref =
      ArrayRef::Of(loops_.Address(start, b_.getInt8Ty(), array.offset).value, array.shape);
  ref.alignment = kGpuVectorBytes;
  return ref;
}

ArrayRef GpuFunction::Shared(ElementType type, Dims sizes) {
  llvm::Value* base = loops_.Address(SharedMemory(job_.module), b_.getInt8Ty(), shared_used_).value;
  shared_used_ += RoundUp(Product(sizes) * ByteWidth(type), kGpuVectorBytes);
  launch_.shared_bytes = std::max(launch_.shared_bytes, shared_used_);
  HLOCC_CHECK(launch_.shared_bytes <= job_.device.shared_bytes);
  return {.base = base, .type = type, .sizes = std::move(sizes), .alignment = kGpuVectorBytes};
}

void GpuFunction::BorrowShared(absl::FunctionRef<void()> emit) {
  const int64_t used = shared_used_;
  emit();
  shared_used_ = used;
}

void GpuFunction::StartAfresh(absl::FunctionRef<void()> emit) {
  auto read = [&](int64_t count, std::string_view name) {
    return BindNumber(
        count, [&] { return Ptx(b_.getInt32Ty(), Format("mov.u32 $0, %{}.x;", name), "=r", {}); });
  };
  loops_.Fence([&] {
    const IndexExpr thread = std::exchange(thread_, read(threads(), "tid"));
    const IndexExpr block = std::exchange(block_, read(blocks(), "ctaid"));
    emit();
    thread_ = thread;
    block_ = block;
  });
}

IndexExpr GpuFunction::Scalar(int number, IndexRange range) {
  llvm::Value* scalar = function_->getArg(array_count_ + number);
  return loops_.Bind(loops_.Place(0, [&] { return b_.CreateSExt(scalar, b_.getInt64Ty()); }),
                     range);
}

void GpuFunction::IfIn(const IndexExpr& e, IndexRange range,
                       absl::FunctionRef<void(const IndexExpr&)> body) {
  const IndexRange known = e.Range();
  if (!range.Meets(known)) return;
  if (range.Contains(known)) return body(e);
  range = {std::max(range.lo, known.lo), std::min(range.hi, known.hi)};
  loops_.If(loops_.Holds({{Guard{e, range}}}).value, [&] {
    // Even a load at a fixed index is only for the threads that pass.
    loops_.Fence([&] {
      body(range.lo == range.hi ? range.lo
                                : loops_.Bind(loops_.Here(loops_.Evaluate(e).value), range));
    });
  });
}

void GpuFunction::ForEachItem(int64_t count, const Share& team, int64_t unroll,
                              absl::FunctionRef<void(const IndexExpr&)> body) {
  const int64_t rounds = count / team.count;
  auto round = [&](const IndexExpr& i) { body(i * team.count + team.index); };
  if (CeilDiv(count, team.count) <= unroll) {
    for (int64_t i = 0; i < rounds; ++i) round(i);
  } else {
    loops_.For(rounds, round);
  }
  if (count % team.count == 0) return;
  IfIn(team.index, {0, count % team.count - 1},
       [&](const IndexExpr& index) { body(index + rounds * team.count); });
}

void GpuFunction::Barrier() {
  // A resident kernel may have more threads than this function, which wait for it elsewhere.
  EmitBarrier(b_, job_.residence ? std::optional(threads()) : std::nullopt);
}

llvm::Value* GpuFunction::Shuffle(llvm::Intrinsic::ID id, llvm::Value* value, llvm::Value* lane,
                                  int clamp) {
  llvm::Type* type = value->getType();
  llvm::Value* result = llvm::PoisonValue::get(type);
  if (type->isStructTy()) {
    for (unsigned i : {0, 1}) {
      llvm::Value* part = Shuffle(id, b_.CreateExtractValue(value, i), lane, clamp);
      result = b_.CreateInsertValue(result, part, i);
    }
    return result;
  }
  if (type->isVectorTy()) {
    for (int i = 0; i < LanesOf(value); ++i) {
      llvm::Value* part = Shuffle(id, b_.CreateExtractElement(value, i), lane, clamp);
      result = b_.CreateInsertElement(result, part, i);
    }
    return result;
  }
  const unsigned bits = type->getScalarSizeInBits();
  if (bits > 32) {
    llvm::Type* words = llvm::FixedVectorType::get(b_.getInt32Ty(), bits / 32);
    return b_.CreateBitCast(Shuffle(id, b_.CreateBitCast(value, words), lane, clamp), type);
  }
  llvm::Value* word = b_.CreateZExt(b_.CreateBitCast(value, b_.getIntNTy(bits)), b_.getInt32Ty());
  word = b_.CreateIntrinsic(id, {b_.getInt32(~0U), word, lane, b_.getInt32(clamp)});
  return b_.CreateBitCast(b_.CreateTrunc(word, b_.getIntNTy(bits)), type);
}

llvm::Value* GpuFunction::ShuffleXor(llvm::Value* value, int mask) {
  return Shuffle(llvm::Intrinsic::nvvm_shfl_sync_bfly_i32, value, b_.getInt32(mask), kWarpSize - 1);
}

llvm::Value* GpuFunction::ShuffleUp(llvm::Value* value, int distance) {
  return Shuffle(llvm::Intrinsic::nvvm_shfl_sync_up_i32, value, b_.getInt32(distance), 0);
}

llvm::Value* GpuFunction::ShuffleFrom(llvm::Value* value, llvm::Value* lane) {
  return Shuffle(llvm::Intrinsic::nvvm_shfl_sync_idx_i32, value, lane, kWarpSize - 1);
}

llvm::Value* GpuFunction::Ptx(llvm::Type* result, std::string_view text,
                              std::string_view constraints, llvm::ArrayRef<llvm::Value*> operands,
                              bool pure) {
  std::vector<llvm::Type*> types;
  for (const llvm::Value* operand : operands) types.push_back(operand->getType());
  llvm::CallInst* call = b_.CreateCall(
      llvm::InlineAsm::get(llvm::FunctionType::get(result, types, false), text, constraints, !pure),
      operands);
  call->setConvergent();
  call->setDoesNotThrow();
  if (pure) call->setDoesNotAccessMemory();
  return call;
}

// A launch has room for only so many parameters.
void GpuFunction::DropUnusedArrays() {
  std::vector<llvm::Argument*> kept;
  std::vector<llvm::Type*> types;
  for (llvm::Argument& argument : function_->args()) {
    const int number = static_cast<int>(argument.getArgNo());
    if (number < array_count_ && argument.use_empty()) continue;
    if (number < array_count_) launch_.arrays.push_back(number);
    kept.push_back(&argument);
    types.push_back(argument.getType());
  }
  auto* function = llvm::Function::Create(llvm::FunctionType::get(b_.getVoidTy(), types, false),
                                          llvm::Function::ExternalLinkage, "", job_.module);
  function->takeName(function_);
  function->addFnAttrs(llvm::AttrBuilder(b_.getContext(), function_->getAttributes().getFnAttrs()));
  function->splice(function->begin(), function_);
  for (size_t i = 0; i < kept.size(); ++i) kept[i]->replaceAllUsesWith(function->getArg(i));
  std::exchange(function_, function)->eraseFromParent();
}

void GpuFunction::Finish(std::vector<int32_t> scalars) {
  b_.CreateRetVoid();
  DropUnusedArrays();
  if (job_.residence) {
    function_->setLinkage(llvm::Function::InternalLinkage);
    function_->setConvergent();
    function_->addFnAttr(llvm::Attribute::AlwaysInline);
  } else {
    MarkAsKernel(*function_, threads());
  }
  launch_.scalars = std::move(scalars);
  job_.launches.push_back(launch_);
}

void LaunchForEachItem(GpuJob& job, std::string_view role, int64_t count,
                       absl::FunctionRef<void(GpuFunction&, const IndexExpr&)> body) {
  if (count == 0) return;
  GpuFunction f(job, role, CeilDiv(count, ThreadsFor(count)), ThreadsFor(count));
  f.ForEachItem(count, f.InGrid(), 1, [&](const IndexExpr& item) { body(f, item); });
  f.Finish();
}

}  // namespace hlocc
