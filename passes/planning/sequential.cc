#include "passes/planning/sequential.h"

namespace hlocc {

std::vector<Computation*> SequentialComputations(const Module& module) {
  std::vector<Computation*> found = {module.entry()};
  absl::flat_hash_set<const Computation*> seen;
  for (size_t i = 0; i < found.size(); ++i) {
    for (const Instruction* inst : found[i]->instructions()) {
      if (!inst->HasTrait(kControlFlow)) continue;
      for (Computation* callee : inst->CalledComputations()) {
        if (seen.insert(callee).second) found.push_back(callee);
      }
    }
  }
  return found;
}

absl::StatusOr<bool> RewriteSequential(Module& module, Rewriter rewriter) {
  bool changed = false;
  for (Computation* computation : SequentialComputations(module)) {
    HLOCC_ASSIGN_OR_RETURN(const bool changed_one, Rewrite(*computation, rewriter));
    changed |= changed_one;
  }
  return changed;
}

}  // namespace hlocc
