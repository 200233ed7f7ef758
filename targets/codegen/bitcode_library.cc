#include "targets/codegen/bitcode_library.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/AttributeMask.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>

namespace hlocc {
namespace {

void Retarget(llvm::Module& library, const llvm::Module& program) {
  library.setTargetTriple(program.getTargetTriple());
  library.setDataLayout(program.getDataLayout());
  if (llvm::NamedMDNode* flags = library.getModuleFlagsMetadata()) {
    library.eraseNamedMetadata(flags);
  }
  llvm::AttributeMask machine;
  for (const char* name :
       {"target-cpu", "target-features", "tune-cpu", "min-legal-vector-width", "frame-pointer"}) {
    machine.addAttribute(name);
  }
  for (llvm::GlobalObject& global : library.global_objects()) {
    if (global.isDeclaration()) global.setDSOLocal(false);
  }
  for (llvm::Function& function : library) function.removeFnAttrs(machine);
}

void MakeInternal(llvm::Module& module, const llvm::StringSet<>& linked) {
  for (llvm::GlobalObject& global : module.global_objects()) {
    if (!global.isDeclaration() && linked.contains(global.getName()))
      global.setLinkage(llvm::GlobalValue::InternalLinkage);
  }
}

}  // namespace

absl::Status LinkBitcodeLibrary(llvm::Module& module, std::string_view bitcode,
                                std::string_view name) {
  llvm::Expected<std::unique_ptr<llvm::Module>> library =
      llvm::getLazyBitcodeModule(llvm::MemoryBufferRef(bitcode, name), module.getContext());
  if (!library) return Error("cannot read {}: {}", name, llvm::toString(library.takeError()));
  for (const llvm::Function& wanted : module) {
    const llvm::Function* found = (*library)->getFunction(wanted.getName());
    if (wanted.isDeclaration() && found != nullptr && !found->hasLocalLinkage() &&
        found->getFunctionType() != wanted.getFunctionType()) {
      return Error("{} has another type in {}", wanted.getName().str(), name);
    }
  }
  Retarget(**library, module);
  if (llvm::Linker::linkModules(module, std::move(*library), llvm::Linker::LinkOnlyNeeded,
                                MakeInternal)) {
    return Error("cannot link {}", name);
  }
  return absl::OkStatus();
}

}  // namespace hlocc
