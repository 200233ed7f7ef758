// The gradient of `w[i]` is `sum + dynamic-update-slice(zeros, u, i)`, and that of `w[ids]` is
// `sum + scatter(zeros, ids, u)`. In a loop, rolled or not, each sweeps all of `w` at every step.
// This adds `u` to its windows of the sum and leaves the rest alone.
//
// Adding 0 changes -0 and nothing else. But a sum is -0 only if both of its terms are, so an array
// that starts at 0 and is only ever added to never holds one. A multiply-add is the exception:
// 0 + a * b is -0 if the product underflows. Any term may yet become a product, so those of the
// sums that this relies on are shielded from contraction.

#include "passes/simplify/while_loop_accumulation.h"

#include "lib/analysis/reducer.h"
#include "passes/common/compact_scatter.h"
#include "passes/simplify/control_flow.h"
#include "passes/simplify/optimization.h"
#include "passes/simplify/queries.h"

namespace hlocc {
namespace {

// What merging a scatter's updates costs, in elements of a sweep: at all, for each of their
// elements, and for each index.
constexpr double kCostOfMerging = 4096;
constexpr double kCostOfElement = 4;
constexpr double kCostOfIndex = 128;

bool IsScatterAdd(const Instruction* inst) {
  if (!inst->Is(Opcode::kScatter) || inst->shape().is_tuple()) return false;
  const Computation& reducer = *inst->Get(attr::kToApply);
  return SimpleReducerOps(reducer) == std::vector{Opcode::kAdd} &&
         reducer.root()->type() == inst->type() && inst->operand(2)->type() == inst->type();
}

// For each instruction, whether it is sure to hold no -0, if that is so of these elements of the
// computation's parameter.
std::vector<bool> FindSums(const Computation& computation, const std::vector<bool>& elements) {
  std::vector<bool> sums;
  auto is_sum = [&](const Instruction* operand) { return sums[operand->position()]; };
  for (const Instruction* inst : computation.instructions()) {
    const int64_t element = elements.empty() ? -1 : ParameterElement(inst);
    sums.push_back(IsSplatOf(inst, 0.0) || (element >= 0 && elements[element]) ||
                   (inst->Is(Opcode::kAdd) && std::ranges::any_of(inst->operands(), is_sum)) ||
                   (IsScatterAdd(inst) && is_sum(inst->operand(0))));
  }
  return sums;
}

// The same for a loop's body, in every iteration.
std::vector<bool> FindSums(const FlatLoop& loop) {
  std::vector<bool> elements(loop.size());
  for (int64_t i = 0; i < loop.size(); ++i) elements[i] = IsSplatOf(loop.initial(i), 0.0);
  while (true) {
    std::vector<bool> sums = FindSums(loop.body(), elements);
    const std::vector<bool> assumed = elements;
    for (int64_t i = 0; i < loop.size(); ++i)
      elements[i] = assumed[i] && sums[loop.next(i)->position()];
    if (elements == assumed) return sums;
  }
}

bool IsSparseScatter(const Instruction& scatter) {
  const auto updates = static_cast<double>(scatter.operand(2)->shape().element_count());
  const auto indices = static_cast<double>(scatter.operand(1)->shape().element_count());
  return updates > 0 && HasWholeWindows(scatter) &&
         kCostOfMerging + kCostOfElement * updates + kCostOfIndex * indices <
             static_cast<double>(scatter.shape().element_count());
}

// Which operand of `inst` is a sum to which it adds an update of zeros, or -1.
int64_t SumOperand(const Instruction* inst, const std::vector<bool>& sums) {
  if (!inst->Is(Opcode::kAdd)) return -1;
  for (int64_t i : {0, 1}) {
    const Instruction* term = inst->operand(1 - i);
    const bool is_update =
        term->Is(Opcode::kDynamicUpdateSlice) || (IsScatterAdd(term) && IsSparseScatter(*term));
    if (sums[inst->operand(i)->position()] && is_update && IsSplatOf(term->operand(0), 0.0)) {
      return i;
    }
  }
  return -1;
}

// The same term, but for the sign of a zero, in a form that no rewrite makes a product of.
Instruction* Shielded(Builder& b, Instruction* term) {
  const bool is_safe = !IsFloat(term->type()) || IsNarrowFloat(term->type()) ||
                       term->Is(Opcode::kAdd) || term->Is(Opcode::kSubtract);
  return is_safe ? term : b.Op(Opcode::kSubtract, {term, b.Splat(term->shape(), -0.0)});
}

// Updates that meet are first added to each other, as they were in the zeros.
Instruction* AddAtIndices(Builder& b, Instruction* sum, const Instruction& term) {
  const bool order_shows = IsFloat(term.type()) && !term.Get(attr::kUniqueIndices);
  return b.Clone(term,
                 {sum, term.operand(1), order_shows ? MergedUpdates(b, term) : term.operand(2)});
}

Instruction* AddInWindow(Builder& b, Instruction* sum, const Instruction& term) {
  Instruction* update = term.operand(1);
  Operands operands = term.operands();
  operands[0] = sum;
  Operands read = operands;
  read.erase(read.begin() + 1);
  Instruction* old = b.Op(Opcode::kDynamicSlice, update->shape(), read,
                          {attr::kDynamicSliceSizes(update->dims())});
  operands[1] = b.Op(Opcode::kAdd, {old, Shielded(b, update)});
  return b.Clone(term, operands);
}

bool CanNarrow(const Computation& computation, const std::vector<bool>& sums) {
  return std::ranges::any_of(computation.instructions(),
                             [&](const Instruction* inst) { return SumOperand(inst, sums) >= 0; });
}

absl::Status Narrow(Computation& computation, const std::vector<bool>& sums) {
  struct Plan {
    int64_t sum = -1;   // SumOperand.
    int64_t term = -1;  // Of any other add to a sum.
  };
  std::vector<Plan> plans;
  for (const Instruction* inst : computation.instructions()) {
    Plan& plan = plans.emplace_back(Plan{SumOperand(inst, sums)});
    if (!inst->Is(Opcode::kAdd) || !sums[inst->position()]) continue;
    for (int64_t i : {0, 1}) {
      if (!sums[inst->operand(i)->position()]) plan.term = i;
    }
  }
  auto next = plans.begin();
  const auto narrow = [&](Builder& b, Instruction* add) -> Instruction* {
    const Plan plan = *next++;
    if (plan.sum >= 0) {
      const Instruction& term = *add->operand(1 - plan.sum);
      return (term.Is(Opcode::kScatter) ? AddAtIndices : AddInWindow)(b, add->operand(plan.sum),
                                                                      term);
    }
    if (plan.term < 0) return nullptr;
    Operands operands = add->operands();
    operands[plan.term] = Shielded(b, operands[plan.term]);
    return operands == add->operands() ? nullptr : b.Clone(*add, std::move(operands));
  };
  return Rewrite(computation, narrow).status();
}

absl::StatusOr<Instruction*> NarrowLoop(Builder& b, Instruction* inst) {
  const std::optional<FlatLoop> loop = inst->Is(Opcode::kWhile) ? FlatLoop::Of(inst) : std::nullopt;
  if (!loop) return nullptr;
  const std::vector<bool> sums = FindSums(*loop);
  if (!CanNarrow(loop->body(), sums)) return nullptr;
  // Another loop may share the body, and start from other values.
  Computation* body = b.module()->CloneComputation(loop->body());
  HLOCC_RETURN_IF_ERROR(Narrow(*body, sums));
  inst->Set(attr::kBody(body));
  return inst;
}

}  // namespace

absl::StatusOr<bool> NarrowLoopAccumulation(Module& module) {
  if (!CanOptimize(module)) return false;
  HLOCC_ASSIGN_OR_RETURN(bool changed, Rewrite(module, NarrowLoop));
  for (Computation* computation : module.Computations()) {
    const std::vector<bool> sums = FindSums(*computation, {});
    if (!CanNarrow(*computation, sums)) continue;
    HLOCC_RETURN_IF_ERROR(Narrow(*computation, sums));
    changed = true;
  }
  return changed;
}

}  // namespace hlocc
