// LLVM ends the process when it fails. Here it is made to fail as hlocc's own checks do.
#pragma once

#include <exception>
#include <memory>
#include <tuple>

namespace llvm {
class LLVMContext;
}

namespace hlocc {

// Takes over LLVM's handlers for fatal errors and failed allocations, the first time.
void CatchFatalLlvmErrors();
// The same for the errors that are reported to one context. Warnings are dropped.
void CatchLlvmErrorsIn(llvm::LLVMContext& context);

// An exception passes through LLVM's frames without cleaning up, so the objects that they worked on
// may still point into them, and are not safe to destroy. If one ends this scope, they are leaked.
template <typename... T>
class LeakOnFailure {
 public:
  explicit LeakOnFailure(std::unique_ptr<T>&... owners) : owners_(owners...) {}
  LeakOnFailure(const LeakOnFailure&) = delete;
  ~LeakOnFailure() {
    if (std::uncaught_exceptions() == exceptions_) return;
    std::apply([](auto&... owner) { (static_cast<void>(owner.release()), ...); }, owners_);
  }

 private:
  std::tuple<std::unique_ptr<T>&...> owners_;
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace hlocc
