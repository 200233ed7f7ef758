// Replaces an instruction whose operands are all known with its value, which the evaluator gives.
//
// Except for tiny arrays, that never makes a constant larger. Broadcasts and iotas are already the
// cheapest way to write their values, so they are never folded themselves, and are expanded as
// operands only when that takes no more room than the real constants beside them: `iota[1000000] *
// 2` stays, while the 6x6 identity matrix is folded. Narrow weights stay narrow, since neither a
// widening convert is folded nor the unpacking of bit fields, as in `w & 15` and `w >> 4`.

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

// An element that is narrower than a byte may be stored in either way, so both sizes count.
struct Size {
  void Add(const Shape& shape) {
    if (shape.is_tuple()) {
      for (const Shape& leaf : shape.Leaves()) Add(leaf);
    } else if (shape.is_array()) {
      elements += shape.element_count();
      bytes += static_cast<double>(shape.byte_size());
      bits += static_cast<double>(shape.element_count()) * BitWidth(shape.type());
    }
  }

  int64_t elements = 0;
  double bytes = 0;
  double bits = 0;
};

Size SizeOf(const Shape& shape) {
  Size size;
  size.Add(shape);
  return size;
}

using InstructionSet = absl::flat_hash_set<const Instruction*>;

// As the computation stands before the sweep.
struct Uses {
  explicit Uses(const Computation& computation) {
    const Users users(computation);
    const auto is_dot = [](const Instruction* user) { return user->Is(Opcode::kDot); };
    for (const Instruction* inst : computation.instructions()) {
      if (users.Of(inst).size() > 1) shared.insert(inst);
      if (inst->Is(Opcode::kTranspose) && !users.Of(inst).empty() &&
          std::ranges::all_of(users.Of(inst), is_dot))
        transposes_for_dots.insert(inst);
    }
  }

  InstructionSet shared;
  InstructionSet transposes_for_dots;
};

// Whether the result, or an operand once expanded, is larger than the constants that it replaces.
bool Grows(const Instruction& inst, const Uses& uses, int64_t max_elements) {
  const Size result = SizeOf(inst.shape());
  int64_t largest = result.elements;
  Size replaced;
  for (const Instruction* operand : inst.operands()) {
    largest = std::max(largest, SizeOf(operand->shape()).elements);
    if (!IsConstant(operand)) continue;
    // Each field of packed integers would be as large as all of them are together. A dot reads a
    // tied embedding in either order, so that needs no second copy.
    const bool adds_a_copy = (inst.IsElementwise() && IsInteger(operand->type())) ||
                             uses.transposes_for_dots.contains(&inst);
    if (!adds_a_copy || !uses.shared.contains(operand)) replaced.Add(operand->shape());
  }
  return largest > max_elements && (largest > replaced.elements || result.bytes > replaced.bytes ||
                                    result.bits > replaced.bits);
}

double WorkToFold(const Instruction& inst) {
  const auto elements = static_cast<double>(SizeOf(inst.shape()).elements);
  if (inst.Is(Opcode::kReshape)) return 1;  // The result shares the operand's bytes.
  // Laying weights out costs little more than writing them to the object, which happens anyway.
  constexpr double kElementsMovedForOneOp = 256;
  if (inst.Is(Opcode::kTranspose)) return elements / kElementsMovedForOneOp;
  const Cost cost = CostOf(inst);
  return cost.flops + cost.transcendentals + elements;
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
  bool changed = false;
  for (Computation* computation : module.Computations()) {
    const auto is_foldable = [&](const Instruction* inst) { return IsFoldable(*inst, effects); };
    if (std::ranges::none_of(computation->instructions(), is_foldable)) continue;
    Uses uses(*computation);
    InstructionSet& shared = uses.shared;
    const auto fold = [&](Builder& b, Instruction* inst) -> Instruction* {
      if (!is_foldable(inst) || Grows(*inst, uses, budget.max_elements)) return nullptr;
      const double work = WorkToFold(*inst);
      if (work > std::min(work_left, static_cast<double>(budget.max_work))) return nullptr;
      work_left -= work;
      // What the evaluator cannot do is left for the back end to do or to report.
      const absl::StatusOr<Literal> value = ValueOf(*inst, options);
      if (!value.ok()) return nullptr;
      Instruction* constant = Materialize(b, *value);
      if (shared.erase(inst) || (inst->Is(Opcode::kReshape) && shared.contains(inst->operand(0))))
        shared.insert(constant);
      return constant;
    };
    HLOCC_ASSIGN_OR_RETURN(const bool folded, Rewrite(*computation, fold));
    changed |= folded;
  }
  return changed;
}

}  // namespace hlocc
