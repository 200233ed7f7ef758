#include "targets/gpu/gpu_object.h"

#include <llvm/IR/Module.h>

#include "lib/support/remedy.h"
#include "targets/codegen/bitcode_library.h"
#include "targets/host/abi.h"
#include "targets/host/host_object.h"

extern "C" const char hlocc_gpu_executor_bitcode[];
extern "C" const size_t hlocc_gpu_executor_bitcode_size;

namespace hlocc {

GpuObject::GpuObject(const GpuProgram& program, HostIr host)
    : program_(program),
      tables_(program.plan),
      host_(std::move(host)),
      interface_{.signature = program.plan.signature,
                 .shared_bytes = program.plan.scratch_bytes,
                 .machine = Format("sm_{}, with {} as the host", program.plan.sm,
                                   host_.target.triple.getArchName().str()),
                 .custom_calls = host_.custom_calls,
                 .libraries = host_.libraries,
                 .is_for_gpu = true} {}

absl::StatusOr<std::unique_ptr<GpuObject>> GpuObject::Build(const GpuProgram& program,
                                                            HostIr host) {
  const llvm::Triple triple = host.target.triple;
  if (!triple.isOSLinux() || !triple.isArch64Bit()) {
    return WithRemedy(
        Remedy::kEmitPtx,
        UnsupportedError("an object for a GPU needs Linux as its host, not {}", triple.str()));
  }
  if (triple.isRISCV()) {
    return WithRemedy(Remedy::kEmitPtx,
                      UnsupportedError("an object for a GPU needs x86-64 or AArch64 as its host"));
  }
  std::unique_ptr<GpuObject> object(new GpuObject(program, std::move(host)));
  object->EmitFunctions();
  HLOCC_RETURN_IF_ERROR(CheckConstantBytes(object->data_));
  llvm::Module& ir = object->ir();
  HLOCC_RETURN_IF_ERROR(LinkBitcodeLibrary(
      ir, {hlocc_gpu_executor_bitcode, hlocc_gpu_executor_bitcode_size}, "the GPU's executor"));
  for (llvm::Function& function : ir) {
    if (function.isDeclaration() || function.hasFnAttribute("target-cpu")) continue;
    SetHostAttributes(function, object->target());
  }
  // Local names must still differ from those of the other modules in a library.
  const std::string prefix = program.plan.signature.symbol + ".";
  for (llvm::GlobalObject& global : ir.global_objects()) {
    if (global.hasLocalLinkage() && !global.getName().starts_with(prefix))
      global.setName(prefix + global.getName().str());
  }
  return object;
}

// Null for no bytes.
llvm::Constant* GpuObject::DeclareData(const char* name, std::span<const std::byte> bytes) {
  llvm::IRBuilder<> b(ir().getContext());
  if (bytes.empty()) return llvm::Constant::getNullValue(b.getPtrTy());
  const std::string symbol = Format("{}.{}", interface_.signature.symbol, name);
  data_.push_back({symbol, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}});
  auto* variable = llvm::cast<llvm::GlobalVariable>(ir().getOrInsertGlobal(symbol, b.getInt8Ty()));
  variable->setVisibility(llvm::GlobalValue::HiddenVisibility);
  return variable;
}

// An array of `hlocc_gpu_host_call`.
llvm::Constant* GpuObject::EmitHostCallTable() {
  std::vector<llvm::Constant*> fields;
  for (size_t i = 0; i < program_.plan.host_calls.size(); ++i) {
    const std::string symbol = HostCallSymbol(program_.plan, i);
    for (const char* suffix : {"", "_call", "_scratch_bytes", "_signature"}) {
      llvm::Function* function = ir().getFunction(symbol + suffix);
      function->setLinkage(llvm::Function::InternalLinkage);
      if (*suffix != '\0') fields.push_back(function);
    }
  }
  return EmitConstant(ir(), llvm::ConstantStruct::getAnon(ir().getContext(), fields),
                      "hlocc.host_calls");
}

// An `hlocc_gpu_program`.
llvm::Constant* GpuObject::EmitProgram() {
  auto table = [&](const char* name, const auto& rows) {
    return DeclareData(name, std::as_bytes(std::span(rows)));
  };
  const std::string& ptx = program_.ptx;
  return EmitConstant(
      ir(),
      llvm::ConstantStruct::getAnon(
          {table("sizes", std::span(&tables_.sizes, 1)), table("steps", tables_.steps),
           table("arrays", tables_.arrays), table("array_bytes", tables_.array_bytes),
           table("function_names", tables_.function_names),
           table("function_shared_bytes", tables_.function_shared_bytes), EmitHostCallTable(),
           table("constants", program_.plan.constants), table("cubin", program_.cubin),
           table("ptx", std::span(ptx.c_str(), ptx.size() + 1))}),
      "hlocc.program");
}

void GpuObject::EmitFunctions() {
  llvm::IRBuilder<> b(ir().getContext());
  llvm::Type* pointer = b.getPtrTy();
  llvm::Constant* program = EmitProgram();
  auto* state_type = llvm::ArrayType::get(b.getInt64Ty(), sizeof(hlocc_gpu_state) / 8);
  auto* state = new llvm::GlobalVariable(ir(), state_type, /*isConstant=*/false,
                                         llvm::GlobalValue::InternalLinkage,
                                         llvm::Constant::getNullValue(state_type), "hlocc.state");

  // Exports a function that calls the executor's with `leading` and then its own arguments.
  auto forward = [&](const char* suffix, llvm::ArrayRef<llvm::Type*> parameters, const char* callee,
                     std::vector<llvm::Value*> arguments) {
    llvm::Function* function = StartGlueFunction(b, ir(), interface_.signature.symbol + suffix,
                                                 b.getInt32Ty(), parameters);
    function->setLinkage(llvm::Function::ExternalLinkage);
    for (llvm::Argument& argument : function->args()) arguments.push_back(&argument);
    std::vector<llvm::Type*> types;
    for (llvm::Value* argument : arguments) types.push_back(argument->getType());
    auto* type = llvm::FunctionType::get(b.getInt32Ty(), types, /*isVarArg=*/false);
    b.CreateRet(b.CreateCall(ir().getOrInsertFunction(callee, type), arguments));
    return function;
  };
  llvm::Value* no_observer = llvm::Constant::getNullValue(pointer);
  forward("_release", {pointer}, "hlocc_gpu_release", {program, state});
  EmitCInterfaceAround(forward("_call", {pointer, pointer, pointer, SizeType(ir()), pointer},
                               "hlocc_gpu_run", {program, state, no_observer}),
                       interface_);
}

}  // namespace hlocc
