// Common subexpression elimination: of two instructions that apply the same op to the same
// operands, the first serves for both. Operands come first, so one sweep with a hash set finds all.
// Front ends write a new reducer for every reduction, so equal computations are merged on the way.

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>

#include "lib/ir/kernel_plan.h"
#include "lib/ir/rewrite.h"
#include "passes/simplify/optimization.h"
#include "passes/simplify/queries.h"

namespace hlocc {
namespace {

// Only the kinds of attribute in which many instructions with the same operands may differ.
size_t HashValue(const AttrValue& value) {
  constexpr int64_t kMaxHashedBytes = 4096;
  if (const auto* number = std::get_if<int64_t>(&value)) return absl::HashOf(*number);
  if (const auto* dims = std::get_if<Dims>(&value)) return absl::HashOf(*dims);
  if (const auto* callee = std::get_if<Computation*>(&value)) return absl::HashOf(*callee);
  size_t hash = 0;
  if (const auto* slice = std::get_if<std::vector<SliceDim>>(&value)) {
    for (const SliceDim& dim : *slice) hash = absl::HashOf(hash, dim.start);
  } else if (const auto* padding = std::get_if<std::vector<PadDim>>(&value)) {
    for (const PadDim& dim : *padding) hash = absl::HashOf(hash, dim.low);
  } else if (const auto* literal = std::get_if<Literal>(&value); literal && literal->data()) {
    hash = absl::HashOf(std::string_view(reinterpret_cast<const char*>(literal->data()),
                                         std::min(literal->shape().byte_size(), kMaxHashedBytes)));
  }
  return hash;
}

size_t HashOperation(const Instruction& inst) {
  size_t hash = absl::HashOf(inst.opcode(), inst.shape());
  for (const Attribute& attribute : inst.attributes()) {
    // An attribute that has its default value must hash as an absent one does.
    if (IsCommonAttribute(attribute.id) || attribute.value == AbsentValue(attribute.id)) continue;
    hash += HashValue(attribute.value);
  }
  return hash;
}

bool SameOperationAndShape(const Instruction& a, const Instruction& b) {
  return a.shape() == b.shape() && SameOperation(a, b);
}

// The hash and the equality of a hash set.
struct ByValue {
  size_t operator()(const Instruction* inst) const {
    size_t hash = HashOperation(*inst);
    for (const Instruction* operand : inst->operands()) {
      hash =
          inst->HasTrait(kCommutative) ? hash + absl::HashOf(operand) : absl::HashOf(hash, operand);
    }
    return hash;
  }
  bool operator()(const Instruction* a, const Instruction* b) const {
    if (a->opcode() != b->opcode()) return false;
    const bool swapped = a->HasTrait(kCommutative) && a->operand(0) == b->operand(1) &&
                         a->operand(1) == b->operand(0);
    return a == b || ((swapped || a->operands() == b->operands()) && SameOperationAndShape(*a, *b));
  }

  size_t operator()(const Computation* computation) const {
    size_t hash = 0;
    for (const Instruction* inst : computation->instructions()) {
      hash = absl::HashOf(hash, HashOperation(*inst));
      for (const Instruction* operand : inst->operands()) hash = hash * 31 + operand->position();
    }
    return hash;
  }
  bool operator()(const Computation* a, const Computation* b) const {
    const auto same = [](const Instruction* x, const Instruction* y) {
      constexpr auto kPosition = &Instruction::position;
      return std::ranges::equal(x->operands(), y->operands(), {}, kPosition, kPosition) &&
             SameOperationAndShape(*x, *y);
    };
    return a == b || (a->root()->position() == b->root()->position() &&
                      a->execution_thread == b->execution_thread &&
                      std::ranges::equal(a->instructions(), b->instructions(), same));
  }
};

class ComputationMerger {
 public:
  // Makes `inst` call the first computation seen that equals its own.
  bool Merge(Instruction* inst) {
    // The body of a fusion or of an asynchronous op belongs to that one instruction.
    if (inst->Has(attr::kCalls)) return false;
    bool changed = false;
    for (Computation* callee : inst->CalledComputations()) {
      auto [first, is_new] = first_equal_.try_emplace(callee);
      if (is_new) first->second = *distinct_.insert(callee).first;
      if (first->second == callee) continue;
      inst->ReplaceCalledComputation(callee, first->second);
      changed = true;
    }
    return changed;
  }

 private:
  absl::flat_hash_map<const Computation*, Computation*> first_equal_;
  absl::flat_hash_set<Computation*, ByValue, ByValue> distinct_;
};

}  // namespace

absl::StatusOr<bool> Cse(Module& module) {
  if (!CanOptimize(module)) return false;
  const SideEffects effects(module);
  ComputationMerger computations;
  bool changed = false;
  for (Computation* computation : module.Computations()) {
    absl::flat_hash_set<Instruction*, ByValue, ByValue> seen(computation->instructions().size());
    const auto merge = [&](Builder&, Instruction* inst) -> Instruction* {
      Instruction* merged = computations.Merge(inst) ? inst : nullptr;
      if (inst->Is(Opcode::kParameter) || effects.Has(*inst) ||
          !inst->control_predecessors().empty() || inst->Has(attr::kCalls) ||
          (inst->Is(Opcode::kConstant) && inst->literal().is_elided())) {
        return merged;
      }
      const auto [first, is_new] = seen.insert(inst);
      return is_new ? merged : *first;
    };
    HLOCC_ASSIGN_OR_RETURN(const bool changed_one, Rewrite(*computation, merge));
    changed |= changed_one;
  }
  return changed;
}

}  // namespace hlocc
