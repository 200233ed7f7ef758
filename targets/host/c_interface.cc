#include "targets/host/c_interface.h"

#include <llvm/IR/Module.h>

#include "targets/host/abi.h"
#include "targets/host/float_mode.h"
#include "targets/host/weights_file.h"
#include "targets/runtime/hlocc_runtime.h"

namespace hlocc {
namespace {

class InterfaceEmitter {
 public:
  InterfaceEmitter(llvm::Module& module, const CInterface& interface)
      : module_(module), interface_(interface), b_(module.getContext()) {}

  llvm::Function* EmitScratchBytes() {
    llvm::Function* function = Export("_scratch_bytes", SizeType(module_), {b_.getInt32Ty()});
    llvm::Value* given = b_.CreateSExt(function->getArg(0), b_.getInt64Ty());
    llvm::Value* one = b_.getInt64(1);
    llvm::Value* workers = b_.CreateSelect(b_.CreateICmpSGT(given, one), given, one);
    llvm::Value* bytes = b_.CreateAdd(b_.CreateMul(workers, b_.getInt64(interface_.worker_bytes)),
                                      b_.getInt64(interface_.ScratchBytes(0)));
    // No caller has SIZE_MAX bytes, so a sum that overflows ends as an error.
    const uint64_t most = SizeType(module_)->getBitMask();
    const uint64_t most_workers =
        (most - interface_.ScratchBytes(0)) / std::max<int64_t>(interface_.worker_bytes, 1);
    bytes = b_.CreateSelect(b_.CreateICmpUGT(workers, b_.getInt64(most_workers)), b_.getInt64(most),
                            bytes);
    b_.CreateRet(b_.CreateTrunc(bytes, SizeType(module_)));
    return function;
  }

  llvm::Function* EmitCall(llvm::Function* scratch_bytes,
                           std::span<const ProgramVersion> versions) {
    llvm::IntegerType* size = SizeType(module_);
    llvm::Type* pointer = b_.getPtrTy();
    llvm::Function* function =
        Export("_call", b_.getInt32Ty(), {pointer, pointer, pointer, size, pointer});
    llvm::Value* scratch = function->getArg(2);
    llvm::Value* context = function->getArg(4);

    llvm::Value* too_old = b_.CreateNot(HasField(b_, context, ContextField::kCollectives));
    EmitReturnIf(b_, b_.CreateAnd(b_.CreateIsNotNull(context), too_old),
                 b_.getInt32(HLOCC_ERROR_CONTEXT));
    llvm::Value* pool = LoadField(b_, context, ContextField::kPool);
    llvm::Value* needed = b_.CreateCall(scratch_bytes, {LoadField(b_, pool, PoolField::kWorkers)});
    EmitReturnIf(
        b_, b_.CreateOr(b_.CreateIsNull(scratch), b_.CreateICmpULT(function->getArg(3), needed)),
        b_.getInt32(HLOCC_ERROR_SCRATCH));

    if (!interface_.weights_trailer.empty()) {
      llvm::Value* status = b_.CreateCall(
          EmitWeightsCheck(module_, interface_.weights_trailer, interface_.signature.symbol),
          {context});
      EmitReturnIf(b_, b_.CreateIsNotNull(status), status);
    }

    llvm::Value* padding = b_.CreateAnd(b_.CreateNeg(b_.CreatePtrToInt(scratch, size)),
                                        CInterface::kScratchAlignment - 1);
    EmitDispatch(versions, {function->getArg(0), function->getArg(1),
                            b_.CreatePtrAdd(scratch, padding), context});
    return function;
  }

  void EmitTyped(llvm::Function* call) {
    const size_t arguments = interface_.signature.arguments.size();
    const size_t arrays = arguments + interface_.signature.results.size();
    std::vector<llvm::Type*> types(arrays, b_.getPtrTy());
    types.insert(types.end(), {b_.getPtrTy(), SizeType(module_), b_.getPtrTy()});
    llvm::Function* function = Export("", b_.getInt32Ty(), types);
    std::vector<llvm::Value*> given;
    for (llvm::Argument& argument : function->args()) given.push_back(&argument);
    const llvm::ArrayRef<llvm::Value*> pointers = llvm::ArrayRef(given).take_front(arrays);
    b_.CreateRet(b_.CreateCall(call, {EmitStackStruct(b_, pointers.take_front(arguments)),
                                      EmitStackStruct(b_, pointers.drop_front(arguments)),
                                      given[arrays], given[arrays + 1], given[arrays + 2]}));
  }

  void EmitSignature() {
    const Signature& signature = interface_.signature;
    Export("_signature", b_.getPtrTy(), {});
    llvm::Constant* value = llvm::ConstantStruct::getAnon(
        {b_.getInt32(HLOCC_ABI_VERSION), b_.getInt32(signature.arguments.size()),
         b_.getInt32(signature.results.size()), EmitString(module_, signature.symbol),
         EmitParameters(signature.arguments), EmitParameters(signature.results)});
    b_.CreateRet(EmitConstant(module_, value, "hlocc.signature"));
  }

 private:
  llvm::Function* Export(const char* suffix, llvm::Type* result,
                         llvm::ArrayRef<llvm::Type*> parameters) {
    const std::string name = interface_.signature.symbol + suffix;
    llvm::Function* function = StartGlueFunction(b_, module_, name, result, parameters);
    HLOCC_CHECK(function->getName() == name);
    function->setLinkage(llvm::Function::ExternalLinkage);
    return function;
  }

  void EmitRun(llvm::Function* entry, llvm::ArrayRef<llvm::Value*> arguments) {
    llvm::SmallVector<llvm::Value*> with_mode(arguments);
    with_mode.push_back(EmitSetDefaultMode(b_));
    llvm::Value* status = b_.CreateCall(entry, with_mode);
    EmitRestoreMode(b_, with_mode.back());
    b_.CreateRet(status);
  }

  void EmitDispatch(std::span<const ProgramVersion> versions,
                    llvm::ArrayRef<llvm::Value*> arguments) {
    if (CountBits(versions[0].required) == 0) return EmitRun(versions[0].entry, arguments);
    std::vector<ProcessorBits> required;
    for (const ProgramVersion& version : versions) required.push_back(version.required);
    llvm::Value* choice = b_.CreateCall(EmitVersionChooser(module_, required));
    llvm::BasicBlock* none = NewBlock(b_, "unsupported");
    llvm::SwitchInst* dispatch = b_.CreateSwitch(choice, none);
    for (auto [i, version] : llvm::enumerate(versions)) {
      b_.SetInsertPoint(NewBlock(b_, "version"));
      dispatch->addCase(b_.getInt32(i), b_.GetInsertBlock());
      EmitRun(version.entry, arguments);
    }
    b_.SetInsertPoint(none);
    b_.CreateRet(b_.getInt32(HLOCC_ERROR_PROCESSOR));
  }

  // An array of `hlocc_parameter`.
  llvm::Constant* EmitParameters(const std::vector<SignatureArray>& arrays) {
    if (arrays.empty()) return llvm::Constant::getNullValue(b_.getPtrTy());
    std::vector<llvm::Constant*> rows;
    for (const SignatureArray& array : arrays) {
      rows.push_back(llvm::ConstantStruct::getAnon({EmitString(module_, array.name),
                                                    EmitShape(module_, array.shape),
                                                    b_.getInt32(array.alias)}));
    }
    auto* type = llvm::ArrayType::get(rows[0]->getType(), rows.size());
    return EmitConstant(module_, llvm::ConstantArray::get(type, rows), "hlocc.parameters");
  }

  llvm::Module& module_;
  const CInterface& interface_;
  llvm::IRBuilder<> b_;
};

}  // namespace

void EmitCInterface(llvm::Module& module, const CInterface& interface,
                    std::span<const ProgramVersion> versions) {
  InterfaceEmitter emitter(module, interface);
  llvm::Function* scratch_bytes = emitter.EmitScratchBytes();
  emitter.EmitTyped(emitter.EmitCall(scratch_bytes, versions));
  emitter.EmitSignature();
}

void EmitCInterfaceAround(llvm::Function* call, const CInterface& interface) {
  InterfaceEmitter emitter(*call->getParent(), interface);
  emitter.EmitScratchBytes();
  emitter.EmitTyped(call);
  emitter.EmitSignature();
}

}  // namespace hlocc
