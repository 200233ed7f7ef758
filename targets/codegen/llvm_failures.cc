#include "targets/codegen/llvm_failures.h"

#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/Support/ErrorHandling.h>

#include <mutex>
#include <new>

#include "lib/support/status.h"

namespace hlocc {

void CatchFatalLlvmErrors() {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::install_fatal_error_handler(
        [](void*, const char* reason, bool) { HLOCC_FAIL("LLVM failed: {}", reason); });
    llvm::install_bad_alloc_error_handler([](void*, const char*, bool) { throw std::bad_alloc(); });
  });
}

void CatchLlvmErrorsIn(llvm::LLVMContext& context) {
  context.setDiagnosticHandlerCallBack([](const llvm::DiagnosticInfo* diagnostic, void*) {
    if (diagnostic->getSeverity() != llvm::DS_Error) return;
    std::string text;
    llvm::raw_string_ostream stream(text);
    llvm::DiagnosticPrinterRawOStream printer(stream);
    diagnostic->print(printer);
    HLOCC_FAIL("LLVM failed: {}", text);
  });
}

}  // namespace hlocc
