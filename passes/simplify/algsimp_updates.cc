// A choice between an array and an update of it, as jnp.where writes it and as vmap makes of a
// conditional or a loop. It sweeps the whole array, and keeps the update from working in place.
// These rules make the choice for each updated element instead.

#include "passes/simplify/queries.h"
#include "passes/simplify/rule.h"

namespace hlocc {
namespace {

constexpr int kMaxUpdatesInChain = 32;
// Below this an array may be kept in registers, where a select of all of it is as quick.
constexpr int64_t kMinElements = 64;

bool IsSmallUpdate(const Instruction& update) {
  const int64_t updated =
      update.operand(update.Is(Opcode::kScatter) ? 2 : 1)->shape().element_count();
  const int64_t elements = update.shape().element_count();
  return elements > kMinElements && updated <= elements / 4;
}

// Whether the condition, a broadcast, can be tested once for each index of the scatter.
bool IsSameInEachBatch(const Instruction& condition, const Instruction& scatter) {
  return !scatter.Get(attr::kScatterDimsToOperandDims).empty() &&
         std::ranges::all_of(condition.Get(attr::kDimensions), [&](int64_t dim) {
           return Contains(scatter.Get(attr::kInputBatchingDims), dim);
         });
}

// Whether `updated` is `original` after some small updates, which the condition can go into.
bool IsUpdateOf(const RuleBuilder& b, const Instruction* updated, const Instruction* original,
                const Instruction& condition) {
  for (int i = 0; i < kMaxUpdatesInChain; ++i) {
    const bool can_choose =
        updated->Is(Opcode::kDynamicUpdateSlice) ||
        (updated->Is(Opcode::kScatter) && IsSameInEachBatch(condition, *updated));
    if (!can_choose || !b.HasOneUse(updated) || !IsSmallUpdate(*updated)) return false;
    updated = updated->operand(0);
    if (updated == original) return true;
  }
  return false;
}

// `update` applied to `array` only where the condition is `wanted`.
Instruction* UpdateWhere(Builder& b, const Instruction& update, Instruction* array,
                         Instruction* condition, bool wanted) {
  auto choose = [&](Instruction* mask, Instruction* taken, Instruction* otherwise) {
    return wanted ? b.Select(mask, taken, otherwise) : b.Select(mask, otherwise, taken);
  };
  Operands operands = update.operands();
  operands[0] = array;
  if (update.Is(Opcode::kDynamicUpdateSlice)) {
    const Dims& window = operands[1]->dims();
    auto read = [&](Instruction* whole) {
      Operands at = {whole};
      at.insert(at.end(), operands.begin() + 2, operands.end());
      return b.Op(Opcode::kDynamicSlice, Shape(whole->type(), window), at,
                  {attr::kDynamicSliceSizes(window)});
    };
    Instruction* mask = read(condition);
    operands[1] = choose(mask, operands[1], read(array));
    return b.Clone(update, operands);
  }
  // A scatter drops what is out of bounds.
  Instruction* indices = b.Convert(operands[1], ElementType::kS64);
  Dims dims;
  for (int64_t dim : condition->Get(attr::kDimensions)) {
    const int64_t batch = IndexOf(update.Get(attr::kInputBatchingDims), dim);
    dims.push_back(update.Get(attr::kScatterIndicesBatchingDims)[batch]);
  }
  Instruction* mask = b.Broadcast(condition->operand(0), indices->dims(), dims);
  operands[1] = choose(mask, indices, b.SplatInt(indices->shape(), -1));
  Instruction* scatter = b.Clone(update, operands);
  scatter->Erase(attr::kIndicesAreSorted);
  return scatter;
}

Instruction* SelectUpdate(RuleBuilder& b, Instruction* inst) {
  Instruction* condition = inst->operand(0);
  if (!condition->Is(Opcode::kBroadcast) || condition->dims() != inst->dims()) return nullptr;
  for (bool wanted : {true, false}) {
    Instruction* updated = inst->operand(wanted ? 1 : 2);
    Instruction* original = inst->operand(wanted ? 2 : 1);
    if (!IsUpdateOf(b, updated, original, *condition)) continue;
    std::vector<const Instruction*> chain;
    for (; updated != original; updated = updated->operand(0)) chain.push_back(updated);
    for (auto update = chain.rbegin(); update != chain.rend(); ++update) {
      updated = UpdateWhere(b, **update, updated, condition, wanted);
    }
    return updated;
  }
  return nullptr;
}

}  // namespace

Rules UpdateRules() { return {Rule("select-update", Opcode::kSelect, SelectUpdate)}; }

}  // namespace hlocc
