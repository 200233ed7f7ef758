// Replaces an instruction whose operands are all known with its value, which the evaluator gives.
//
// Broadcasts and iotas are already the cheapest way to write their values, so they are never
// folded themselves, and are expanded as operands only when that takes no more room than the real
// constants beside them: `iota[1000000] * 2` stays, while the 6x6 identity matrix is folded.

#include "lib/analysis/cost.h"
#include "lib/eval/evaluator.h"
#include "lib/ir/rewrite.h"
#include "passes/simplify/optimization.h"
#include "passes/simplify/queries.h"

namespace hlocc {
namespace {

bool IsConstant(const Instruction* inst) {
  return inst->Is(Opcode::kConstant) && !inst->literal().is_elided();
}

bool IsKnown(const Instruction* inst) {
  return IsConstant(inst) || inst->Is(Opcode::kIota) ||
         (inst->Is(Opcode::kBroadcast) && IsConstant(inst->operand(0)));
}

bool IsFoldable(const Instruction& inst, const SideEffects& effects) {
  constexpr Opcode kKept[] = {Opcode::kBroadcast, Opcode::kTuple,      Opcode::kOptBarrier,
                              Opcode::kDomain,    Opcode::kCustomCall, Opcode::kCopyStart};
  if (inst.operands().empty() || !std::ranges::all_of(inst.operands(), IsKnown) ||
      Contains(kKept, inst.opcode()) || inst.HasTrait(kControlFlow) || inst.Has(attr::kCalls) ||
      effects.Has(inst)) {
    return false;
  }
  return inst.shape().is_array() || std::ranges::all_of(inst.shape().Leaves(), &Shape::is_array);
}

int64_t ElementCount(const Shape& shape) {
  if (!shape.is_tuple()) return shape.element_count();
  int64_t count = 0;
  for (const Shape& leaf : shape.Leaves()) count += leaf.element_count();
  return count;
}

// Nothing if the result, or an operand once expanded, is too large.
std::optional<double> WorkToFold(const Instruction& inst, int64_t max_elements) {
  int64_t stored = 0;
  int64_t largest = ElementCount(inst.shape());
  for (const Instruction* operand : inst.operands()) {
    const int64_t count = ElementCount(operand->shape());
    largest = std::max(largest, count);
    if (IsConstant(operand)) stored += count;
  }
  if (largest > std::max(max_elements, stored)) return std::nullopt;
  if (inst.Is(Opcode::kReshape)) return 1;  // The result shares the operand's bytes.
  // Laying weights out costs little more than writing them to the object, which happens anyway.
  constexpr double kElementsMovedForOneOp = 256;
  if (inst.Is(Opcode::kTranspose)) return static_cast<double>(largest) / kElementsMovedForOneOp;
  const Cost cost = CostOf(inst);
  return cost.flops + cost.transcendentals + static_cast<double>(ElementCount(inst.shape()));
}

absl::StatusOr<Literal> ValueOf(const Instruction& inst, const EvalOptions& options) {
  if (inst.Is(Opcode::kConstant)) return inst.literal();
  std::vector<Literal> operands;
  for (const Instruction* operand : inst.operands()) {
    HLOCC_ASSIGN_OR_RETURN(operands.emplace_back(), ValueOf(*operand, options));
  }
  return EvaluateInstruction(inst, operands, options);
}

Instruction* Materialize(Builder& b, const Literal& value) {
  const Shape& shape = value.shape();
  if (shape.is_tuple()) {
    Operands elements;
    for (const Literal& element : value.elements()) elements.push_back(Materialize(b, element));
    return b.Tuple(std::move(elements));
  }
  if (shape.element_count() == 0) return b.Splat(shape, 0);
  return shape.rank() > 0 && value.IsSplat() ? BuildSplat(b, value, shape.dims())
                                             : b.Constant(value);
}

}  // namespace

absl::StatusOr<bool> FoldConstants(Module& module, const FoldingBudget& budget) {
  if (!CanOptimize(module)) return false;
  const SideEffects effects(module);
  auto work_left = static_cast<double>(budget.max_total_work);
  EvalOptions options;
  options.max_instructions = budget.max_work;  // A reducer may hold an endless loop.
  return Rewrite(module, [&](Builder& b, Instruction* inst) -> Instruction* {
    if (!IsFoldable(*inst, effects)) return nullptr;
    const std::optional<double> work = WorkToFold(*inst, budget.max_elements);
    if (!work || *work > std::min(work_left, static_cast<double>(budget.max_work))) return nullptr;
    work_left -= *work;
    // What the evaluator cannot do is left for the back end to do or to report.
    const absl::StatusOr<Literal> value = ValueOf(*inst, options);
    return value.ok() ? Materialize(b, *value) : nullptr;
  });
}

}  // namespace hlocc
