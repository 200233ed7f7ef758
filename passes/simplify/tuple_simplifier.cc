// Cancels the making of a tuple against the taking of its elements, which inlining leaves behind.

#include <absl/container/flat_hash_set.h>

#include "lib/ir/rewrite.h"
#include "passes/simplify/optimization.h"

namespace hlocc {
namespace {

// The tuple that `inst` takes apart and puts together again, or null.
Instruction* Reassembled(const Instruction* inst) {
  Instruction* whole = nullptr;
  for (int64_t i = 0; i < inst->operand_count(); ++i) {
    const Instruction* element = inst->operand(i);
    if (!element->Is(Opcode::kGetTupleElement) || element->Get(attr::kIndex) != i) return nullptr;
    if (whole != nullptr && whole != element->operand(0)) return nullptr;
    whole = element->operand(0);
  }
  // A loop's parameter is only ever taken apart: see FlatLoop.
  return whole != nullptr && !whole->Is(Opcode::kParameter) && whole->shape() == inst->shape()
             ? whole
             : nullptr;
}

}  // namespace

absl::StatusOr<bool> SimplifyTuples(Module& module) {
  // Control flow is easier to analyse with the elements that enter and leave it spelt out.
  absl::flat_hash_set<const Instruction*> spelt_out;
  for (const Computation* computation : module.Computations()) {
    spelt_out.insert(computation->root());
    for (const Instruction* inst : computation->instructions()) {
      if (!inst->HasTrait(kControlFlow)) continue;
      spelt_out.insert(inst->operands().begin(), inst->operands().end());
    }
  }
  return Rewrite(module, [&](Builder& b, Instruction* inst) -> Instruction* {
    if (inst->Is(Opcode::kGetTupleElement) && inst->operand(0)->Is(Opcode::kTuple)) {
      return b.Element(inst->operand(0), inst->Get(attr::kIndex));
    }
    return inst->Is(Opcode::kTuple) && !spelt_out.contains(inst) ? Reassembled(inst) : nullptr;
  });
}

}  // namespace hlocc
