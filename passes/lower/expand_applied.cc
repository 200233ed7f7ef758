// Code generators emit a reducer or a comparator inline, several lanes at a time, so it must be
// plain: scalars and elementwise ops only. Most that are not become plain once fusions, tuples and
// no-op reshapes are looked through. An op whose computation really holds a loop or an array is
// replaced with a loop over its elements (element_loops.h).
//
// A `map` of a plain computation is that computation on whole arrays.
#include <algorithm>

#include "passes/common/apply.h"
#include "passes/lower/call_inliner.h"
#include "passes/lower/element_loops.h"
#include "passes/lower/lowering.h"

namespace hlocc {
namespace {

using enum Opcode;

bool AppliesToElements(const Instruction& inst) {
  return inst.Is(kMap) || inst.Is(kReduce) || inst.Is(kReduceWindow) || inst.Is(kScatter) ||
         inst.Is(kSelectAndScatter) || inst.Is(kSort);
}

bool NeedsWork(const Instruction& inst) {
  return AppliesToElements(inst) &&
         (inst.Is(kMap) || !std::ranges::all_of(inst.CalledComputations(), IsPlain));
}

Instruction* LookThrough(Builder&, Instruction* inst) {
  if (inst->Is(kGetTupleElement) && inst->operand(0)->Is(kTuple)) {
    return inst->operand(0)->operand(inst->Get(attr::kIndex));
  }
  const bool moves_one_scalar = inst->HasTrait(kMovesData) && inst->operand_count() == 1 &&
                                inst->rank() == 0 && inst->operand(0)->rank() == 0;
  return inst->Is(kCopy) || inst->Is(kOptBarrier) || moves_one_scalar ? inst->operand(0) : nullptr;
}

}  // namespace

absl::StatusOr<bool> ExpandApplied(Module& module) {
  absl::flat_hash_set<const Computation*> involved;  // Applied, or a fusion within such a one.
  const std::vector<Computation*> computations = module.Computations();
  for (auto it = computations.rbegin(); it != computations.rend(); ++it) {
    for (const Instruction* inst : (*it)->instructions()) {
      if (!NeedsWork(*inst) && !(inst->Is(kFusion) && involved.contains(*it))) continue;
      for (const Computation* callee : inst->CalledComputations()) involved.insert(callee);
    }
  }
  if (involved.empty()) return false;
  HLOCC_RETURN_IF_ERROR(InlineIf(module, [&](const Instruction& inst) {
                          return involved.contains(inst.parent());
                        }).status());

  const SideEffects effects(module);
  HLOCC_RETURN_IF_ERROR(
      ExpandIf(module, NeedsWork,
               [&](Builder& b, Instruction* inst) -> absl::StatusOr<Instruction*> {
                 for (Computation* applied : inst->CalledComputations()) {
                   HLOCC_RETURN_IF_ERROR(Rewrite(*applied, LookThrough).status());
                   RemoveDeadCode(*applied, effects);
                 }
                 if (!std::ranges::all_of(inst->CalledComputations(), IsPlain))
                   return LoopOverElements(b, *inst);
                 return inst->Is(kMap)
                            ? ApplyToArrays(b, *inst->Get(attr::kToApply), inst->operands())
                            : nullptr;
               })
          .status());
  return true;
}

}  // namespace hlocc
