// Turns a * b + c into one multiply-add, which rounds once.
//
// Every use of a value must see the same bits, or x*s - max(x*s) is not zero at the maximum. So
// only a product with one use is contracted, and the choice is recorded in the IR before fusion can
// copy the product. Reducers and comparators stay as they are, since later passes recognize their
// forms.

#include <absl/container/flat_hash_set.h>

#include "lib/ir/rewrite.h"
#include "passes/simplify/optimization.h"
#include "passes/simplify/queries.h"

namespace hlocc {
namespace {

// The computations that only control flow and fusions call, from the entry down.
std::vector<Computation*> ComputationsOnArrays(const Module& module) {
  std::vector<Computation*> all = module.Computations();
  absl::flat_hash_set<const Computation*> applied;
  for (auto it = all.rbegin(); it != all.rend(); ++it) {
    const bool is_applied = applied.contains(*it);
    for (const Instruction* inst : (*it)->instructions()) {
      if ((inst->HasTrait(kControlFlow) || inst->Is(Opcode::kFusion)) && !is_applied) continue;
      for (const Computation* callee : inst->CalledComputations()) applied.insert(callee);
    }
  }
  std::erase_if(all, [&](const Computation* computation) { return applied.contains(computation); });
  return all;
}

// For each instruction, which of its operands is the product to contract, or -1.
std::vector<int> ChooseProducts(const Computation& computation, bool in_f64) {
  const std::vector<int32_t> uses = CountUses(computation);
  std::vector<int> chosen(uses.size(), -1);
  for (const Instruction* inst : computation.instructions()) {
    if ((!inst->Is(Opcode::kAdd) && !inst->Is(Opcode::kSubtract)) || !IsFloat(inst->type()) ||
        IsNarrowFloat(inst->type()) || (!in_f64 && inst->type() == ElementType::kF64)) {
      continue;
    }
    // Of two products the later one wins, as the likelier to be on the critical path.
    int64_t latest = -1;
    for (int i = 0; i < 2; ++i) {
      const int64_t position = inst->operand(i)->position();
      if (!inst->operand(i)->Is(Opcode::kMultiply) || uses[position] != 1) continue;
      if (position > std::exchange(latest, position)) chosen[inst->position()] = i;
    }
  }
  return chosen;
}

}  // namespace

absl::StatusOr<bool> ContractMultiplyAdds(Module& module, const CompileOptions& options,
                                          bool in_f64) {
  if (options.fp == FpMode::kStrict || !CanOptimize(module)) return false;
  bool changed = false;
  for (Computation* computation : ComputationsOnArrays(module)) {
    const std::vector<int> chosen = ChooseProducts(*computation, in_f64);
    auto next = chosen.begin();
    const auto contract = [&](Builder& b, Instruction* inst) -> Instruction* {
      const int side = *next++;
      if (side < 0) return nullptr;
      Operands operands = inst->operand(side)->operands();
      operands.push_back(inst->operand(1 - side));
      if (inst->Is(Opcode::kSubtract)) {
        Instruction*& subtracted = operands[side == 0 ? 2 : 0];
        subtracted = b.Op(Opcode::kNegate, {subtracted});
      }
      return b.Op(Opcode::kMultiplyAdd, std::move(operands));
    };
    HLOCC_ASSIGN_OR_RETURN(const bool changed_one, Rewrite(*computation, contract));
    changed |= changed_one;
  }
  if (changed) RemoveDeadCode(module);
  return changed;
}

}  // namespace hlocc
