#include "targets/host/abi.h"

#include <llvm/IR/Module.h>

#include "lib/support/status.h"

namespace hlocc {
namespace {

llvm::StructType* ContextType(const llvm::Module& module) {
  llvm::Type* size = SizeType(module);
  llvm::Type* pointer = llvm::PointerType::getUnqual(module.getContext());
  return llvm::StructType::get(size, pointer, pointer, pointer, pointer, pointer, size, pointer,
                               pointer, pointer, pointer, pointer, size);
}

// As far as `device`.
llvm::StructType* CollectivesType(llvm::IRBuilder<>& b) {
  llvm::SmallVector<llvm::Type*> fields(kPrimitiveCount, b.getPtrTy());
  fields.push_back(b.getInt32Ty());
  return llvm::StructType::get(b.getContext(), fields);
}

llvm::Value* LoadOrZero(llvm::IRBuilder<>& b, llvm::StructType* type, llvm::Value* pointer,
                        int field) {
  llvm::Module& module = *b.GetInsertBlock()->getModule();
  constexpr char kName[] = "hlocc.zeros";
  llvm::Constant* zeros = module.getNamedGlobal(kName);
  if (zeros == nullptr) {
    zeros = EmitConstant(module, llvm::Constant::getNullValue(ContextType(module)), kName);
  }
  llvm::Value* base = b.CreateSelect(b.CreateIsNull(pointer), zeros, pointer);
  return b.CreateLoad(type->getElementType(field), b.CreateStructGEP(type, base, field));
}

}  // namespace

llvm::IntegerType* SizeType(const llvm::Module& module) {
  return module.getDataLayout().getIntPtrType(module.getContext());
}

llvm::Value* HasField(llvm::IRBuilder<>& b, llvm::Value* context, ContextField field) {
  const llvm::Module& module = *b.GetInsertBlock()->getModule();
  // Each field is as large as a pointer.
  const uint64_t end = (static_cast<uint64_t>(field) + 1) * module.getDataLayout().getPointerSize();
  return b.CreateICmpUGE(LoadField(b, context, ContextField::kSize),
                         llvm::ConstantInt::get(SizeType(module), end));
}

llvm::Value* ContextWith(llvm::IRBuilder<>& b, llvm::Value* context, ContextField field) {
  return b.CreateSelect(HasField(b, context, field), context,
                        llvm::Constant::getNullValue(b.getPtrTy()));
}

llvm::Value* LoadField(llvm::IRBuilder<>& b, llvm::Value* context, ContextField field) {
  return LoadOrZero(b, ContextType(*b.GetInsertBlock()->getModule()), context,
                    static_cast<int>(field));
}

llvm::Value* LoadField(llvm::IRBuilder<>& b, llvm::Value* pool, PoolField field) {
  return LoadOrZero(b, llvm::StructType::get(b.getInt32Ty(), b.getPtrTy()), pool,
                    static_cast<int>(field));
}

llvm::Value* LoadField(llvm::IRBuilder<>& b, llvm::Value* collectives, Primitive field) {
  return LoadOrZero(b, CollectivesType(b), collectives, static_cast<int>(field));
}

llvm::Value* LoadDevice(llvm::IRBuilder<>& b, llvm::Value* collectives) {
  return LoadOrZero(b, CollectivesType(b), collectives, kPrimitiveCount);
}

llvm::Value* LoadWeights(llvm::IRBuilder<>& b, llvm::Value* context) {
  llvm::StructType* type = ContextType(*b.GetInsertBlock()->getModule());
  return b.CreateLoad(b.getPtrTy(),
                      b.CreateStructGEP(type, context, static_cast<int>(ContextField::kWeights)));
}

llvm::Constant* EmitConstant(llvm::Module& module, llvm::Constant* value, const llvm::Twine& name) {
  return new llvm::GlobalVariable(module, value->getType(), /*isConstant=*/true,
                                  llvm::GlobalValue::PrivateLinkage, value, name);
}

llvm::Constant* EmitString(llvm::Module& module, std::string_view text) {
  return EmitConstant(module, llvm::ConstantDataArray::getString(module.getContext(), text),
                      "hlocc.string");
}

llvm::GlobalVariable* DeclareData(llvm::Module& module, const std::string& symbol, int64_t bytes) {
  llvm::GlobalVariable* variable = module.getOrInsertGlobal(
      symbol, llvm::ArrayType::get(llvm::Type::getInt8Ty(module.getContext()), bytes));
  variable->setConstant(true);
  variable->setVisibility(llvm::GlobalValue::HiddenVisibility);
  return variable;
}

llvm::Constant* EmitShape(llvm::Module& module, const Shape& array) {
  const std::string name = Format("hlocc.shape.{}.{}", array.type(), fmt::join(array.dims(), "x"));
  if (llvm::Constant* known = module.getNamedGlobal(name)) return known;
  llvm::IRBuilder<> b(module.getContext());
  const llvm::ArrayRef<int64_t> sizes(array.dims().data(), array.dims().size());
  llvm::Constant* dims =
      sizes.empty() ? llvm::Constant::getNullValue(b.getPtrTy())
                    : EmitConstant(module, llvm::ConstantDataArray::get(module.getContext(), sizes),
                                   name + ".dims");
  return EmitConstant(module,
                      llvm::ConstantStruct::getAnon({b.getInt32(static_cast<int>(array.type())),
                                                     b.getInt32(array.rank()),
                                                     b.getInt64(array.byte_size()), dims}),
                      name);
}

void MarkAsGlue(llvm::Function& function) {
  function.addFnAttr(llvm::Attribute::OptimizeNone);
  function.addFnAttr(llvm::Attribute::NoInline);
}

llvm::Function* StartGlueFunction(llvm::IRBuilder<>& b, llvm::Module& module,
                                  const llvm::Twine& name, llvm::Type* result,
                                  llvm::ArrayRef<llvm::Type*> parameters) {
  auto* function = llvm::Function::Create(llvm::FunctionType::get(result, parameters, false),
                                          llvm::Function::InternalLinkage, name, module);
  MarkAsGlue(*function);
  b.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "entry", function));
  return function;
}

llvm::BasicBlock* NewBlock(llvm::IRBuilder<>& b, const char* name) {
  return llvm::BasicBlock::Create(b.getContext(), name, b.GetInsertBlock()->getParent());
}

void EmitReturnIf(llvm::IRBuilder<>& b, llvm::Value* condition, llvm::Value* result) {
  llvm::BasicBlock* leave = NewBlock(b, "return");
  llvm::BasicBlock* stay = NewBlock(b, "continue");
  b.CreateCondBr(condition, leave, stay);
  b.SetInsertPoint(leave);
  b.CreateRet(result);
  b.SetInsertPoint(stay);
}

llvm::AllocaInst* EmitStackStruct(llvm::IRBuilder<>& b, llvm::ArrayRef<llvm::Value*> fields) {
  llvm::SmallVector<llvm::Type*> types;
  for (llvm::Value* field : fields) types.push_back(field->getType());
  auto* type = llvm::StructType::get(b.getContext(), types);
  llvm::BasicBlock& entry = b.GetInsertBlock()->getParent()->getEntryBlock();
  llvm::AllocaInst* slot = llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
  for (auto [i, field] : llvm::enumerate(fields)) {
    b.CreateStore(field, b.CreateStructGEP(type, slot, i));
  }
  return slot;
}

}  // namespace hlocc
