// A conditional on a constant becomes its branch. One whose two branches are both trivial becomes a
// select, which fuses and vectorizes. Any other loses the results and operands that nothing reads.

#include "passes/simplify/control_flow.h"
#include "passes/simplify/optimization.h"
#include "passes/simplify/queries.h"

namespace hlocc {
namespace {

Instruction* InlineBranch(Builder& b, const Instruction* inst, int64_t branch) {
  return InlineOn(b, *inst->Branches()[branch], inst->operand(branch + 1));
}

std::optional<int64_t> KnownBranch(const Instruction* inst) {
  const int64_t last = inst->operand_count() - 2;
  const std::optional<int64_t> index = last == 0 ? 0 : ConstantIndex(inst->operand(0));
  if (!index) return std::nullopt;
  if (inst->operand(0)->type() == ElementType::kPred) return last - *index;
  return *index < 0 || *index > last ? last : *index;
}

// Whether running the branch costs less than deciding not to.
bool IsTrivial(const Computation* branch) {
  constexpr int64_t kMaxElements = 32;
  int64_t elements = 0;
  for (const Instruction* inst : branch->instructions()) {
    if (inst->Is(Opcode::kParameter) || inst->Is(Opcode::kConstant) || inst->Is(Opcode::kTuple) ||
        inst->Is(Opcode::kGetTupleElement)) {
      continue;
    }
    if (inst->HasTrait(kExpensive) || (!inst->IsElementwise() && !inst->HasTrait(kMovesData))) {
      return false;
    }
    elements += std::min(inst->shape().element_count(), kMaxElements + 1);
  }
  for (const Shape& leaf : branch->root()->shape().Leaves()) {
    if (!leaf.is_array()) return false;
    elements += std::min(leaf.element_count(), kMaxElements + 1);
  }
  return elements <= kMaxElements;
}

Instruction* SelectLeaves(Builder& b, Instruction* pred, Instruction* first, Instruction* second) {
  if (!first->shape().is_tuple()) return b.Select(b.Broadcast(pred, first->dims()), first, second);
  Operands elements;
  for (int64_t i = 0; i < std::ssize(first->shape().elements()); ++i) {
    Instruction* element = b.Element(first, i);
    elements.push_back(SelectLeaves(b, pred, element, b.Element(second, i)));
  }
  return b.Tuple(std::move(elements));
}

Instruction* AsSelect(Builder& b, const Instruction* inst) {
  Instruction* pred = inst->operand(0);
  if (pred->type() != ElementType::kPred)
    pred = b.Compare(Direction::kEq, pred, b.SplatInt(pred->shape(), 0));
  Instruction* first = InlineBranch(b, inst, 0);
  return SelectLeaves(b, pred, first, InlineBranch(b, inst, 1));
}

// An array that nothing reads can be replaced with any other. Other elements stay.
Dims KeptElements(const Shape& shape, const std::vector<bool>& used) {
  Dims kept;
  for (int64_t i = 0; i < std::ssize(used); ++i) {
    if (used[i] || !shape.element(i).is_array()) kept.push_back(i);
  }
  return kept;
}

Instruction* Narrow(Builder& b, Instruction* tuple, const Dims& kept) {
  if (kept.size() == tuple->shape().elements().size()) return tuple;
  Operands elements;
  for (int64_t i : kept) elements.push_back(b.Element(tuple, i));
  return b.Tuple(std::move(elements));
}

// Undoes Narrow, with zeros for what it dropped.
Instruction* Widen(Builder& b, Instruction* tuple, const Dims& kept, const Shape& shape) {
  if (kept.size() == shape.elements().size()) return tuple;
  Operands elements;
  for (int64_t i = 0, next = 0; i < std::ssize(shape.elements()); ++i) {
    const bool is_kept = next < std::ssize(kept) && kept[next] == i;
    elements.push_back(is_kept ? b.Element(tuple, next++) : b.Splat(shape.element(i), 0));
  }
  return b.Tuple(std::move(elements));
}

Instruction* RemoveUnused(Builder& b, const Instruction* inst, const Surroundings& around) {
  std::vector<Computation*> branches = inst->Branches();
  const Dims results = KeptElements(inst->shape(), around.used);
  bool shrinks = results.size() < around.used.size();
  std::vector<Dims> arguments;
  for (const Computation* branch : branches) {
    const Instruction* parameter = branch->Parameters()[0];
    arguments.push_back(KeptElements(parameter->shape(), UsedElements(*branch).Of(parameter)));
    shrinks |= arguments.back().size() < parameter->shape().elements().size();
  }
  if (!shrinks) return nullptr;

  Operands operands = inst->operands();
  for (size_t i = 0; i < branches.size(); ++i) {
    const Shape& wide = inst->operand(i + 1)->shape();
    operands[i + 1] = Narrow(b, operands[i + 1], arguments[i]);
    Builder inside(b.module()->AddComputation(branches[i]->name()), inst);
    Instruction* parameter = inside.Parameter(0, operands[i + 1]->shape());
    Instruction* root =
        InlineOn(inside, *branches[i], Widen(inside, parameter, arguments[i], wide));
    branches[i] = inside.computation();
    Finish(branches[i], Narrow(inside, root, results), around.effects);
  }
  Instruction* narrow = b.Op(Opcode::kConditional, branches[0]->root()->shape(), operands);
  if (inst->Has(attr::kBranchComputations)) {
    narrow->Set(attr::kBranchComputations(branches));
  } else {
    narrow->Set(attr::kTrueComputation(branches[0]));
    narrow->Set(attr::kFalseComputation(branches[1]));
  }
  return Widen(b, narrow, results, inst->shape());
}

Instruction* Simplify(Builder& b, Instruction* inst, const Surroundings& around) {
  if (const std::optional<int64_t> branch = KnownBranch(inst))
    return InlineBranch(b, inst, *branch);
  const std::vector<Computation*> branches = inst->Branches();
  if (branches.size() == 2 && std::ranges::all_of(branches, IsTrivial)) return AsSelect(b, inst);
  return RemoveUnused(b, inst, around);
}

}  // namespace

absl::StatusOr<bool> SimplifyConditionals(Module& module) {
  return RewriteEach(module, Opcode::kConditional, Simplify);
}

}  // namespace hlocc
