#include "targets/cpu/kernels/kernel_table.h"

#include <llvm/IR/Module.h>

#include "lib/analysis/arena.h"
#include "passes/planning/fingerprint.h"
#include "targets/cpu/kernels/kernel_emitter.h"
#include "targets/cpu/planning/library_plan.h"

namespace hlocc {

void KernelTable::Emit(llvm::IRBuilder<>& b, const Instruction& inst, const Values& buffers,
                       llvm::Value* task, llvm::Value* scratch) {
  LoopBuilder loops(b, {.narrow_indices = !features_.has_64_bit_integers,
                        .has_masks = features_.has_masks,
                        .has_shuffles = features_.has_vectors,
                        .max_shuffled_stride = features_.max_shuffled_stride,
                        .multiply_instructions = features_.multiply_instructions});
  const Kernel kernel(inst);
  const int64_t tasks = PlanOf(inst).tasks;
  KernelJob job{loops, arithmetic_, features_, kernel, {}, {}, scratch};
  auto buffer = buffers.begin();
  for (const Instruction* operand : inst.operands()) {
    job.inputs.push_back(ArrayRef::Of(*buffer++, operand->shape()));
  }
  for (const Shape& shape : inst.shape().Leaves())
    job.outputs.push_back(ArrayRef::Of(*buffer++, shape));
  if (tasks > 1) job.share = {loops.Bind(loops.Here(task), {0, tasks - 1}), tasks};
  if (HasTaskForEachWorker(PlanOf(inst))) {
    job.running_tasks = b.CreatePtrToInt(*buffer, b.getInt64Ty());
  } else if (buffer != buffers.end()) {
    job.step = b.CreatePtrToInt(buffer[0], b.getInt64Ty());
    job.shared_memory = buffer[1];
  }
  EmitKernel(std::move(job));
}

Values KernelTable::StartFunction(llvm::IRBuilder<>& b, llvm::Function*& function,
                                  const std::string& name, int64_t buffers) {
  auto* type =
      llvm::FunctionType::get(b.getVoidTy(), {b.getPtrTy(), b.getInt64Ty(), b.getPtrTy()}, false);
  function =
      llvm::Function::Create(type, llvm::Function::InternalLinkage, "kernel." + name, module_);
  function->addFnAttr(llvm::Attribute::NoInline);
  function->setDoesNotThrow();
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "entry", function));
  Values pointers;
  for (int64_t i = 0; i < buffers; ++i) {
    pointers.push_back(
        b.CreateLoad(b.getPtrTy(), b.CreateConstGEP1_64(b.getPtrTy(), function->getArg(0), i)));
  }
  return pointers;
}

llvm::Function* KernelTable::FunctionFor(const Instruction& kernel) {
  llvm::Function*& function = functions_[Fingerprint(kernel)];
  if (function != nullptr) return function;
  llvm::IRBuilder<> b(module_.getContext());
  const int64_t arrays = kernel.operand_count() + kernel.shape().leaf_count();
  const int64_t more = HasTaskForEachWorker(PlanOf(kernel)) ? 1 : StepsOf(kernel).steps > 1 ? 2 : 0;
  const Values buffers = StartFunction(b, function, kernel.name(), arrays + more);
  Emit(b, kernel, buffers, function->getArg(1), function->getArg(2));
  b.CreateRetVoid();
  return function;
}

llvm::Function* KernelTable::FunctionToCopy(int64_t bytes, int64_t tasks) {
  llvm::Function*& function = functions_[Format("copy of {} bytes", bytes)];
  if (function != nullptr) return function;
  llvm::IRBuilder<> b(module_.getContext());
  const Values ends = StartFunction(b, function, "copy", 2);
  llvm::Value* share = b.getInt64(RoundUp(CeilDiv(bytes, tasks), kArenaAlignment));
  llvm::Value* start = b.CreateMul(function->getArg(1), share);
  llvm::Value* length =
      b.CreateBinaryIntrinsic(llvm::Intrinsic::smin, b.CreateSub(b.getInt64(bytes), start), share);
  b.CreateMemCpy(b.CreatePtrAdd(ends[1], start), llvm::MaybeAlign(), b.CreatePtrAdd(ends[0], start),
                 llvm::MaybeAlign(), length);
  b.CreateRetVoid();
  return function;
}

}  // namespace hlocc
