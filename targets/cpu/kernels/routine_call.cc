#include "targets/cpu/kernels/routine_call.h"

#include <llvm/IR/Module.h>

namespace hlocc {

using lanes::Lanes;

llvm::Value* LibraryCall::Scratch(int64_t offset) const {
  return offset == 0 ? scratch : ElementAddress(scratch, Int(offset), 1);
}

llvm::Value* CallRoutine(llvm::IRBuilder<>& b, std::string_view name,
                         const std::vector<RoutineArgument>& arguments, llvm::Type* result) {
  llvm::SmallVector<llvm::Value*> values;
  llvm::SmallVector<llvm::Type*> types;
  for (const RoutineArgument& argument : arguments) {
    values.push_back(argument.Get(b));
    types.push_back(values.back()->getType());
  }
  const llvm::FunctionCallee routine = b.GetInsertBlock()->getModule()->getOrInsertFunction(
      Format("{}{}", kRoutinePrefix, name),
      llvm::FunctionType::get(result ? result : b.getVoidTy(), types, false));
  return b.CreateCall(routine, values);
}

llvm::Function* StartCallback(llvm::IRBuilder<>& b, std::string_view name, llvm::Type* result,
                              llvm::ArrayRef<llvm::Type*> parameters) {
  auto* function = llvm::Function::Create(llvm::FunctionType::get(result, parameters, false),
                                          llvm::Function::InternalLinkage, name,
                                          b.GetInsertBlock()->getModule());
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "", function));
  return function;
}

llvm::Value* ElementAddress(llvm::Value* array, Lanes index, int64_t bytes) {
  llvm::IRBuilder<>& b = index.b();
  return b.CreateGEP(llvm::ArrayType::get(b.getInt8Ty(), bytes), array, index.value());
}

llvm::Value* ConstantTable(llvm::Module& module, const std::string& name,
                           absl::FunctionRef<std::string()> bytes) {
  if (llvm::GlobalVariable* existing = module.getNamedGlobal(name)) return existing;
  llvm::Constant* data =
      llvm::ConstantDataArray::getString(module.getContext(), bytes(), /*AddNull=*/false);
  auto* table = new llvm::GlobalVariable(module, data->getType(), /*isConstant=*/true,
                                         llvm::GlobalValue::PrivateLinkage, data, name);
  table->setAlignment(llvm::Align(16));
  return table;
}

void EmitLoop(Lanes begin, Lanes end, int64_t step, absl::FunctionRef<void(Lanes)> body) {
  llvm::IRBuilder<>& b = begin.b();
  llvm::BasicBlock* before = b.GetInsertBlock();
  auto* loop = llvm::BasicBlock::Create(b.getContext(), "loop", before->getParent());
  auto* after = llvm::BasicBlock::Create(b.getContext());
  b.CreateCondBr((begin < end).value(), loop, after);
  b.SetInsertPoint(loop);
  llvm::PHINode* index = b.CreatePHI(begin.type(), 2);
  body(begin.With(index));
  const Lanes next = begin.With(index) + step;
  index->addIncoming(begin.value(), before);
  index->addIncoming(next.value(), b.GetInsertBlock());
  b.CreateCondBr((next < end).value(), loop, after);
  after->insertInto(before->getParent());
  b.SetInsertPoint(after);
}

}  // namespace hlocc
