#include "targets/execution/host_code.h"

#include <dlfcn.h>

#include "lib/support/lapack_library.h"
#include "lib/support/remedy.h"
#include "targets/host/custom_calls.h"

namespace hlocc {

absl::StatusOr<void*> FindUserFunction(const Instruction& call, const CompileOptions& options) {
  const std::string& target = call.Get(attr::kCustomCallTarget);
  if (void* function = options.find_custom_call ? options.find_custom_call(target) : nullptr)
    return function;
  return WithRemedy(
      Remedy::kDefineCustomCall,
      UnsupportedErrorAt(call.location(), "nothing defines the custom call '{}'", target));
}

absl::StatusOr<std::unique_ptr<LoadedObject>> LoadHostCode(std::string_view object,
                                                           const Module& module,
                                                           const CompileOptions& options) {
  const std::vector<const Instruction*> calls = UserCalls(module);
  return LoadedObject::Load(object, [&](const std::string& symbol) -> absl::StatusOr<void*> {
    for (const Instruction* call : calls) {
      if (call->Get(attr::kCustomCallTarget) == symbol) return FindUserFunction(*call, options);
    }
    if (symbol.ends_with('_')) return FindLapackSymbol(symbol);
    if (void* function = dlsym(RTLD_DEFAULT, symbol.c_str())) return function;
    return UnsupportedError("the compiled code needs '{}', which is not in the C library", symbol);
  });
}

}  // namespace hlocc
