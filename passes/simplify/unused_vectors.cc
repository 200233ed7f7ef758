// JAX's eigvalsh asks LAPACK for the eigenvectors and then drops them, and so does any program that
// keeps only the values of eigh or svd. Most of the work is in the vectors, so such a call is put
// in mode N. Its shape stays as it is.

#include "lib/ir/custom_call.h"
#include "lib/ir/lapack_call.h"
#include "lib/ir/rewrite.h"
#include "passes/simplify/optimization.h"

namespace hlocc {
namespace {

bool FindsVectors(const Instruction& inst) {
  if (!IsCustomCall(inst, CustomCallKind::kLapack)) return false;
  const absl::StatusOr<LapackCall> call = ParseLapackCall(inst);
  return call.ok() && call->finds_spectrum() && call->mode != 'N';
}

// The values are the second result of each of those routines, and `info` is the last.
bool ReadsNoVectors(const Instruction* user) {
  if (!user->Is(Opcode::kGetTupleElement)) return false;
  const int64_t index = user->Get(attr::kIndex);
  return index == 1 || index == user->operand(0)->shape().leaf_count() - 1;
}

}  // namespace

absl::StatusOr<bool> DropUnusedVectors(Module& module) {
  if (!CanOptimize(module)) return false;
  bool changed = false;
  for (Computation* computation : module.Computations()) {
    std::optional<Users> users;
    for (Instruction* inst : computation->instructions()) {
      if (!FindsVectors(*inst) || inst == computation->root()) continue;
      if (!users) users.emplace(*computation);
      if (!std::ranges::all_of(users->Of(inst), ReadsNoVectors)) continue;
      inst->Set(attr::kBackendConfig(Format("{{mode = {} : ui8, uplo = {} : ui8}}", int{'N'},
                                            int{ParseLapackCall(*inst)->uplo})));
      changed = true;
    }
  }
  return changed;
}

}  // namespace hlocc
