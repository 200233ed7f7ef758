// Gives each loop the smallest flat state that will do.
//
// An element goes if it always equals another, as the two counters of a JAX fori_loop do, or if it
// is dead: neither the condition, a side effect nor a reader of the result depends on it, however
// many iterations lie between. A reader of an element whose final value is known does not count,
// since it is given that value instead.

#include <map>

#include "lib/analysis/while_loop.h"
#include "passes/common/expansion.h"
#include "passes/simplify/control_flow.h"
#include "passes/simplify/optimization.h"
#include "passes/simplify/queries.h"

namespace hlocc {
namespace {

Instruction* Flatten(Builder& b, const Instruction& loop, SideEffects& effects) {
  const auto unpack = [&](Builder& inside, const Operands& elements) {
    Exprs leaves;
    for (Instruction* element : elements) leaves.emplace_back(inside, element);
    return FromLeaves(inside, loop.shape(), leaves);
  };
  const auto pack = [](Builder& inside, const Operands&, Instruction* state) {
    const Exprs leaves = LeavesOf(inside, state);
    return Operands(leaves.begin(), leaves.end());
  };
  return ChangeState(b, loop, {pack(b, {}, loop.operand(0)), unpack, pack}, effects);
}

// For each element, the first one that has the same value in every iteration.
Dims FirstEqual(const FlatLoop& loop, const WhileLoopFacts& facts) {
  std::vector<WideInt> steps(loop.size());
  for (const InductionVariable& counter : facts.counters) steps[counter.index] = counter.step;
  // The initial value, and then the next value or else the step.
  std::map<std::tuple<const Instruction*, const Instruction*, WideInt>, int64_t> firsts;
  Dims first_equal;
  for (int64_t i = 0; i < loop.size(); ++i) {
    const Instruction* next = steps[i] != 0 || loop.IsInvariant(i) ? nullptr : loop.next(i);
    first_equal.push_back(firsts.try_emplace({loop.initial(i), next, steps[i]}, i).first->second);
  }
  return first_equal;
}

// Adds to `live` the elements that live ones, the condition or a side effect depend on.
void PropagateLiveness(const FlatLoop& loop, const Dims& first_equal, const SideEffects& effects,
                       std::vector<bool>& live) {
  std::vector<const Instruction*> pending;
  const auto need = [&](int64_t i) {
    live[first_equal[i]] = true;
    pending.push_back(loop.next(first_equal[i]));
  };
  for (int64_t i = 0; i < loop.size(); ++i) {
    if (live[i] || !loop.initial(i)->shape().is_array()) need(i);
  }
  for (const Instruction* inst : loop.condition().instructions()) {
    if (ParameterElement(inst) >= 0) need(ParameterElement(inst));
  }
  for (const Instruction* inst : loop.body().instructions()) {
    if (effects.Has(*inst)) pending.push_back(inst);
  }
  std::vector<bool> seen(loop.body().instructions().size());
  while (!pending.empty()) {
    const Instruction* inst = pending.back();
    pending.pop_back();
    if (seen[inst->position()]) continue;
    seen[inst->position()] = true;
    if (ParameterElement(inst) >= 0) need(ParameterElement(inst));
    pending.insert(pending.end(), inst->operands().begin(), inst->operands().end());
  }
}

// The final values that are read and are known without running the loop; null for the others.
Operands KnownResults(Builder& b, const FlatLoop& loop, const WhileLoopFacts& facts,
                      const std::vector<bool>& used) {
  Operands known(loop.size());
  for (int64_t i = 0; i < loop.size(); ++i) {
    // A token also says that the loop has finished.
    const bool is_array = loop.initial(i)->shape().is_array();
    if (used[i] && is_array && loop.IsInvariant(i)) known[i] = loop.initial(i);
  }
  for (const InductionVariable& counter : facts.counters) {
    if (!facts.trip_count || !used[counter.index]) continue;
    const auto value = static_cast<int64_t>(counter.start + *facts.trip_count * counter.step);
    known[counter.index] = b.SplatInt(loop.initial(counter.index)->shape(), value);
  }
  return known;
}

Instruction* Shrink(Builder& b, const FlatLoop& loop, const Surroundings& around) {
  const WhileLoopFacts facts = AnalyzeWhileLoop(loop.inst());
  const Dims first_equal = FirstEqual(loop, facts);
  Operands known = KnownResults(b, loop, facts, around.used);
  std::vector<bool> bypassed;
  for (const Instruction* value : known) bypassed.push_back(value != nullptr);
  if (const int64_t i = ElementToKeep(loop.inst(), around, bypassed); i >= 0) known[i] = nullptr;
  std::vector<bool> live(loop.size());
  for (int64_t i = 0; i < loop.size(); ++i) {
    if (around.used[i] && known[i] == nullptr) live[first_equal[i]] = true;
  }
  PropagateLiveness(loop, first_equal, around.effects, live);

  Dims kept;
  Dims new_index(loop.size(), -1);
  for (int64_t i = 0; i < loop.size(); ++i) {
    if (first_equal[i] != i) {
      new_index[i] = new_index[first_equal[i]];
    } else if (live[i]) {
      new_index[i] = std::ssize(kept);
      kept.push_back(i);
    }
  }
  if (std::ssize(kept) == loop.size() && std::ranges::count(known, nullptr) == loop.size()) {
    return nullptr;
  }
  const auto unpack = [&](Builder& inside, const Operands& elements) {
    Operands state;
    for (int64_t i = 0; i < loop.size(); ++i) {
      // Any value will do for a dead element.
      state.push_back(new_index[i] >= 0 ? elements[new_index[i]]
                                        : inside.Splat(loop.initial(i)->shape(), 0));
    }
    return inside.Tuple(std::move(state));
  };
  const auto pack = [&](Builder& inside, const Operands&, Instruction* state) {
    Operands elements;
    for (int64_t i : kept) elements.push_back(inside.Element(state, i));
    return elements;
  };
  Instruction* result = ChangeState(
      b, loop.inst(), {pack(b, {}, loop.inst().operand(0)), unpack, pack}, around.effects);
  Operands results = result->operands();
  for (int64_t i = 0; i < loop.size(); ++i) {
    if (known[i] != nullptr) results[i] = known[i];
  }
  return b.Tuple(std::move(results));
}

}  // namespace

absl::StatusOr<bool> SimplifyWhileLoops(Module& module) {
  return RewriteEach(module, Opcode::kWhile,
                     [](Builder& b, Instruction* inst, const Surroundings& around) {
                       const std::optional<FlatLoop> loop = FlatLoop::Of(inst);
                       return loop ? Shrink(b, *loop, around) : Flatten(b, *inst, around.effects);
                     });
}

}  // namespace hlocc
