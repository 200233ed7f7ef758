#include "targets/cpu/kernels/kernel_table.h"

#include <llvm/IR/Module.h>

#include "passes/planning/fingerprint.h"
#include "targets/cpu/kernels/kernel_emitter.h"

namespace hlocc {

void KernelTable::Emit(llvm::IRBuilder<>& b, const Instruction& inst, const Values& buffers,
                       llvm::Value* task, llvm::Value* scratch) {
  LoopBuilder loops(b, {.has_masks = has_masks_, .has_shuffles = true});
  const Kernel kernel(inst);
  const int64_t tasks = PlanOf(inst).tasks;
  KernelJob job{loops, arithmetic_, kernel, {}, {}, scratch};
  auto buffer = buffers.begin();
  for (const Instruction* operand : inst.operands()) {
    job.inputs.push_back(ArrayRef::Of(*buffer++, operand->shape()));
  }
  for (const Shape& shape : inst.shape().Leaves())
    job.outputs.push_back(ArrayRef::Of(*buffer++, shape));
  if (tasks > 1) job.share = {loops.Bind(loops.Here(task), {0, tasks - 1}), tasks};
  if (buffer != buffers.end()) job.running_tasks = b.CreatePtrToInt(*buffer, b.getInt64Ty());
  EmitKernel(std::move(job));
}

llvm::Function* KernelTable::FunctionFor(const Instruction& kernel) {
  llvm::Function*& function = functions_[Fingerprint(kernel)];
  if (function != nullptr) return function;
  llvm::IRBuilder<> b(module_.getContext());
  auto* type =
      llvm::FunctionType::get(b.getVoidTy(), {b.getPtrTy(), b.getInt64Ty(), b.getPtrTy()}, false);
  function = llvm::Function::Create(type, llvm::Function::InternalLinkage,
                                    "kernel." + kernel.name(), module_);
  function->addFnAttr(llvm::Attribute::NoInline);
  function->setDoesNotThrow();
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "entry", function));
  Values buffers;
  const int64_t arrays = kernel.operand_count() + kernel.shape().leaf_count();
  for (int64_t i = 0; i < arrays + (HasTaskForEachWorker(PlanOf(kernel)) ? 1 : 0); ++i) {
    buffers.push_back(
        b.CreateLoad(b.getPtrTy(), b.CreateConstGEP1_64(b.getPtrTy(), function->getArg(0), i)));
  }
  Emit(b, kernel, buffers, function->getArg(1), function->getArg(2));
  b.CreateRetVoid();
  return function;
}

}  // namespace hlocc
