#include "targets/host/custom_calls.h"

#include "lib/ir/custom_call.h"
#include "targets/host/c_interface.h"
#include "targets/host/c_names.h"

namespace hlocc {

std::vector<const Instruction*> UserCalls(const Module& module) {
  std::vector<const Instruction*> calls;
  absl::flat_hash_set<std::string_view> seen;
  for (const Computation* computation : module.Computations()) {
    for (const Instruction* inst : computation->instructions()) {
      if (IsCustomCall(*inst, CustomCallKind::kUser) &&
          seen.insert(inst->Get(attr::kCustomCallTarget)).second) {
        calls.push_back(inst);
      }
    }
  }
  return calls;
}

absl::StatusOr<std::vector<std::string>> CustomCallSymbols(const Module& module,
                                                           const std::string& symbol) {
  std::vector<std::string> names;
  for (const Instruction* call : UserCalls(module)) {
    const std::string& name = call->Get(attr::kCustomCallTarget);
    if (absl::Status status = CheckSymbol(name); !status.ok()) {
      return ErrorAt(call->location(), "a custom call's target is a C function, but {}",
                     MessageOf(status));
    }
    for (const char* suffix : kSymbolSuffixes) {
      if (name != symbol + suffix) continue;
      return ErrorAt(call->location(),
                     "the compiled module would itself define '{}'; give it another name", name);
    }
    names.push_back(name);
  }
  return names;
}

}  // namespace hlocc
