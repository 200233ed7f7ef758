// Kernels call libm by its C names. libdevice has those functions under other names.
#include <llvm/IR/Constants.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/MemoryBuffer.h>

#include "lib/support/diagnostic.h"
#include "targets/codegen/bitcode_library.h"
#include "targets/gpu/device_code.h"

namespace hlocc {
namespace {

constexpr llvm::StringLiteral kReflect = "__nvvm_reflect";

std::vector<llvm::Function*> MissingFunctions(llvm::Module& ir) {
  std::vector<llvm::Function*> missing;
  for (llvm::Function& function : ir) {
    if (function.isDeclaration() && !function.isIntrinsic() && !function.use_empty())
      missing.push_back(&function);
  }
  return missing;
}

// libdevice asks how it is being compiled: for which architecture, whether division and square
// roots are exact (__CUDA_PREC_*), and whether denormals are flushed.
void AnswerReflection(llvm::Module& ir, int sm) {
  llvm::Function* reflect = ir.getFunction(kReflect);
  if (reflect == nullptr) return;
  for (llvm::User* user : llvm::make_early_inc_range(reflect->users())) {
    auto* call = llvm::cast<llvm::CallInst>(user);
    const auto* text =
        llvm::cast<llvm::GlobalVariable>(call->getArgOperand(0)->stripPointerCasts());
    const llvm::StringRef question =
        llvm::cast<llvm::ConstantDataSequential>(text->getInitializer())->getAsCString();
    const int answer = question == "__CUDA_ARCH" ? 10 * sm : question.starts_with("__CUDA_PREC_");
    call->replaceAllUsesWith(llvm::ConstantInt::get(call->getType(), answer));
    call->eraseFromParent();
  }
}

}  // namespace

absl::Status LinkDeviceMath(llvm::Module& ir, int sm, const CudaToolkit& toolkit) {
  const std::vector<llvm::Function*> missing = MissingFunctions(ir);
  if (missing.empty()) return absl::OkStatus();
  const absl::StatusOr<std::string> path = toolkit.FindLibdevice();
  if (!path.ok()) {
    return Prefixed(Format("a kernel calls {}, but ", missing[0]->getName().str()), path.status());
  }
  const auto bitcode = llvm::MemoryBuffer::getFile(*path);
  if (!bitcode) return Error("cannot read {}: {}", Printable(*path), bitcode.getError().message());
  for (llvm::Function* function : missing) function->setName("__nv_" + function->getName().str());
  HLOCC_RETURN_IF_ERROR(LinkBitcodeLibrary(ir, (*bitcode)->getBuffer(), Printable(*path)));
  AnswerReflection(ir, sm);
  if (const auto left = MissingFunctions(ir); !left.empty()) {
    return Error("{} has no function {}", Printable(*path), left[0]->getName().str());
  }
  return absl::OkStatus();
}

}  // namespace hlocc
