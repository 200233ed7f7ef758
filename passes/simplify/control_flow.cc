#include "passes/simplify/control_flow.h"

#include "lib/analysis/while_loop.h"
#include "passes/simplify/optimization.h"
#include "passes/simplify/queries.h"

namespace hlocc {
namespace {

bool ReadsOnlyElements(const Computation& computation) {
  return std::ranges::all_of(computation.instructions(), [](const Instruction* inst) {
    return inst->Is(Opcode::kGetTupleElement) ||
           std::ranges::none_of(inst->operands(),
                                [](const Instruction* x) { return x->Is(Opcode::kParameter); });
  });
}

Operands Elements(Builder& b, Instruction* tuple) {
  Operands elements;
  for (size_t i = 0; i < tuple->shape().elements().size(); ++i) {
    elements.push_back(b.Element(tuple, static_cast<int64_t>(i)));
  }
  return elements;
}

}  // namespace

std::optional<FlatLoop> FlatLoop::Of(const Instruction* inst) {
  const FlatLoop loop(inst);
  if (!inst->operand(0)->Is(Opcode::kTuple) || !loop.body().root()->Is(Opcode::kTuple) ||
      std::ranges::any_of(inst->shape().elements(), &Shape::is_tuple) ||
      !ReadsOnlyElements(loop.body()) || !ReadsOnlyElements(loop.condition())) {
    return std::nullopt;
  }
  return loop;
}

bool FlatLoop::IsInvariant(int64_t i) const {
  return ParameterElement(next(i)) == i || SameSplat(initial(i), next(i));
}

int64_t ParameterElement(const Instruction* inst) {
  const bool reads = inst->Is(Opcode::kGetTupleElement) && inst->operand(0)->Is(Opcode::kParameter);
  return reads ? inst->Get(attr::kIndex) : -1;
}

Instruction* InlineOn(Builder& b, const Computation& callee, Instruction* argument,
                      const Substitutions& substitutions) {
  std::vector<Instruction*> copies;
  const auto copy = [&](const Instruction* inst) {
    if (inst->Is(Opcode::kParameter)) return argument;
    if (const auto found = substitutions.find(inst); found != substitutions.end()) {
      return found->second;
    }
    Operands operands;
    for (const Instruction* x : inst->operands()) operands.push_back(copies[x->position()]);
    if (inst->Is(Opcode::kGetTupleElement)) return b.Element(operands[0], inst->Get(attr::kIndex));
    return b.Clone(*inst, std::move(operands));
  };
  for (const Instruction* inst : callee.instructions()) copies.push_back(copy(inst));
  return copies[callee.root()->position()];
}

void Finish(Computation* computation, Instruction* root, SideEffects& effects) {
  computation->set_root(root);
  RemoveDeadCode(*computation, effects);
  effects.Add(*computation);
}

Instruction* ChangeState(Builder& b, const Instruction& loop, const StateChange& change,
                         SideEffects& effects) {
  Instruction* initial = b.Tuple(change.initial);
  const auto rebuild = [&](AttrKey<Computation*> key) {
    const Computation& old = *loop.Get(key);
    const bool is_body = key.id == AttrId::kBody;
    Builder inside(b.module()->AddComputation(old.name()), &loop);
    const Operands elements = Elements(inside, inside.Parameter(0, initial->shape()));
    Substitutions carried;
    for (const auto& [inst, index] : change.carried) carried[inst] = elements[index];
    Instruction* root = InlineOn(inside, old, change.unpack(inside, elements), carried);
    if (is_body) root = inside.Tuple(change.pack(inside, elements, root));
    Finish(inside.computation(), root, effects);
    return key(inside.computation());
  };
  Instruction* result = b.Clone(loop, {initial});
  result->set_shape(initial->shape());
  result->Set(rebuild(attr::kCondition));
  result->Set(rebuild(attr::kBody));
  // These describe the old state.
  for (AttrId id : {AttrId::kSharding, AttrId::kOrigin, AttrId::kBackendConfig}) result->Erase(id);
  return change.unpack(b, Elements(b, result));
}

int64_t ElementToKeep(const Instruction& loop, const Surroundings& around,
                      const std::vector<bool>& bypassed) {
  for (size_t i = 0; i < bypassed.size(); ++i) {
    if (around.used[i] && !bypassed[i]) return -1;
  }
  return TripCount(loop) ? -1 : IndexOf(around.used, true);
}

absl::StatusOr<bool> RewriteEach(Module& module, Opcode opcode, EachRewriter rewriter) {
  std::vector<Computation*> callers = module.Computations();
  std::erase_if(callers, [&](const Computation* computation) {
    return std::ranges::none_of(computation->instructions(),
                                [&](const Instruction* inst) { return inst->Is(opcode); });
  });
  if (callers.empty() || !CanOptimize(module)) return false;
  SideEffects effects(module);
  bool changed = false;
  for (Computation* computation : callers) {
    const UsedElements used(*computation);
    const auto visit = [&](Builder& b, Instruction* inst) -> Instruction* {
      if (inst->Is(opcode)) return rewriter(b, inst, {effects, used.Of(inst)});
      if (!inst->Is(Opcode::kGetTupleElement) || !inst->operand(0)->Is(Opcode::kTuple)) {
        return nullptr;
      }
      return b.Element(inst->operand(0), inst->Get(attr::kIndex));
    };
    HLOCC_ASSIGN_OR_RETURN(const bool changed_one, Rewrite(*computation, visit));
    if (changed_one) RemoveDeadCode(*computation, effects);
    changed |= changed_one;
  }
  // Later passes would otherwise spend time on the computations that were replaced.
  if (changed) module.RemoveUnusedComputations();
  return changed;
}

}  // namespace hlocc
