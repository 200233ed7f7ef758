// The gradient of `w[i]` is `sum + dynamic-update-slice(zeros, u, i)`, and that of `w[ids]` is
// `sum + scatter(zeros, ids, u)`. In a loop, rolled or not, each sweeps all of `w` at every step.
// This adds `u` to its windows of the sum and leaves the rest alone.
//
// Adding 0 changes -0 and nothing else. But a sum is -0 only if both of its terms are, so an array
// that starts at 0 and is only ever added to never holds one.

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
  operands[1] = b.Op(Opcode::kAdd, {old, update});
  return b.Clone(term, operands);
}

// SumOperand of each instruction, or nothing if none has one.
Dims FindSides(const Computation& computation, const std::vector<bool>& sums) {
  Dims sides;
  for (const Instruction* add : computation.instructions()) sides.push_back(SumOperand(add, sums));
  return std::ranges::max(sides) < 0 ? Dims{} : sides;
}

absl::Status Narrow(Computation& computation, const Dims& sides) {
  const auto* next_side = sides.begin();
  return Rewrite(computation,
                 [&](Builder& b, Instruction* add) -> Instruction* {
                   const int64_t side = *next_side++;
                   if (side < 0) return nullptr;
                   const Instruction& term = *add->operand(1 - side);
                   return (term.Is(Opcode::kScatter) ? AddAtIndices : AddInWindow)(
                       b, add->operand(side), term);
                 })
      .status();
}

absl::StatusOr<Instruction*> NarrowLoop(Builder& b, Instruction* inst) {
  const std::optional<FlatLoop> loop = inst->Is(Opcode::kWhile) ? FlatLoop::Of(inst) : std::nullopt;
  const Dims sides = loop ? FindSides(loop->body(), FindSums(*loop)) : Dims{};
  if (sides.empty()) return nullptr;
  // Another loop may share the body, and start from other values.
  Computation* body = b.module()->CloneComputation(loop->body());
  HLOCC_RETURN_IF_ERROR(Narrow(*body, sides));
  inst->Set(attr::kBody(body));
  return inst;
}

}  // namespace

absl::StatusOr<bool> NarrowLoopAccumulation(Module& module) {
  if (!CanOptimize(module)) return false;
  HLOCC_ASSIGN_OR_RETURN(bool changed, Rewrite(module, NarrowLoop));
  for (Computation* computation : module.Computations()) {
    const Dims sides = FindSides(*computation, FindSums(*computation, {}));
    if (sides.empty()) continue;
    HLOCC_RETURN_IF_ERROR(Narrow(*computation, sides));
    changed = true;
  }
  return changed;
}

}  // namespace hlocc
