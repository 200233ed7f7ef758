#include "passes/kernels/attention_fusion.h"

#include <algorithm>

#include "passes/kernels/attention_sweep.h"
#include "passes/kernels/plan_kernels.h"
#include "passes/planning/attention_form.h"
#include "passes/planning/sequential.h"
#include "passes/simplify/optimization.h"
#include "passes/simplify/queries.h"

namespace hlocc {
namespace {

constexpr size_t kMaxScores = 2;  // A gradient has two.

using Fold = ScoreSpace::Fold;

// Moves each instruction that stands after one of its users to just before that.
void PutOperandsFirst(Computation& computation) {
  std::vector<Instruction*> order;
  std::vector<bool> is_seen(computation.instructions().size());
  std::vector<std::pair<Instruction*, size_t>> stack;
  auto reach = [&](Instruction* inst) {
    if (!is_seen[inst->position()]) stack.emplace_back(inst, 0);
    is_seen[inst->position()] = true;
  };
  for (Instruction* start : computation.instructions()) {
    for (reach(start); !stack.empty();) {
      Instruction* inst = stack.back().first;
      const size_t next = stack.back().second++;
      const size_t count = inst->operands().size();
      if (next < count) {
        reach(inst->operands()[next]);
      } else if (next - count < inst->control_predecessors().size()) {
        reach(inst->control_predecessors()[next - count]);
      } else {
        order.push_back(inst);
        stack.pop_back();
      }
    }
  }
  computation.SetInstructions(std::move(order));
}

// Decides which folds of one score space share a sweep.
class SweepPlanner {
 public:
  SweepPlanner(IndexContext& context, const ScoreSpace& space, const AttentionTarget& target,
               const SideEffects& effects)
      : context_(context), space_(space), target_(target), effects_(effects) {}

  bool Run() {
    std::vector<const Fold*> waiting;
    for (const Fold& fold : space_.folds) {
      waiting.push_back(&fold);
      rescalings_.push_back(RescalingOf(fold));
    }
    if (!IsWorthFusing()) return false;
    while (!waiting.empty()) {
      std::ranges::sort(waiting, {}, [](const Fold* fold) { return fold->inst->position(); });
      const std::vector<SweptFold> sweep = TakeSweep(waiting);
      Replace(*sweep[0].fold->inst->parent(), AddSweep(context_, space_, types_, sweep));
    }
    return true;
  }

 private:
  // What lets a fold share the sweep of a maximum that it depends on.
  struct Rescaling {
    const Fold* maximum = nullptr;
    const Instruction* weights = nullptr;  // The exponential.
    const Fold* total = nullptr;           // Which its terms are divided by, if any.
  };

  bool ChooseType(const Instruction& dot, int64_t width, ElementType type) {
    types_[&dot] = type;
    auto is_small = [](ElementType t) {
      return IsFloat(t) && BitWidth(t) >= 16 && BitWidth(t) <= 32;
    };
    return is_small(dot.type()) && is_small(dot.operand(0)->type()) &&
           is_small(dot.operand(1)->type()) && target_.multiplies(dot, type, width);
  }

  static ElementType CommonType(const Instruction& dot) {
    const ElementType type = NarrowSource(dot.operand(0))->type();
    return type == NarrowSource(dot.operand(1))->type() ? type : ElementType::kF32;
  }

  // That of the values, if they are narrow and weights in f32 can be cut into parts of it.
  ElementType TypeOfValues(const Fold& fold) const {
    const bool is_cut = NarrowSource(fold.terms)->type() == ElementType::kF32 &&
                        NarrowSource(fold.values->inst())->type() == ElementType::kBF16 &&
                        target_.fp != FpMode::kStrict;
    return is_cut ? ElementType::kBF16 : CommonType(*fold.inst);
  }

  bool IsMasked() const {
    auto is_mask = [&](const Element& given) {
      auto varies = [&](const Axes& side) { return DependsOn(given.index, side[0]); };
      return (given.inst->type() == ElementType::kPred || given.inst->Is(Opcode::kSelect)) &&
             std::ranges::all_of(space_.sides, varies);
    };
    for (const auto& [member, index] : space_.members) {
      if (!member->IsElementwise()) continue;
      for (const Instruction* operand : member->operands()) {
        if (!space_.members.contains(operand) && is_mask(SourceOf(context_, {operand, index})))
          return true;
      }
    }
    return false;
  }

  // A chain of products with no reduction between them is left to the kernels made for products.
  bool IsWorthFusing() {
    for (const auto& [dot, matrices] : space_.scores) {
      if (!ChooseType(*dot, matrices[0].width(), CommonType(*dot))) return false;
    }
    const bool is_masked = IsMasked();
    size_t products = 0;
    std::vector<SweepSizes> sweeps;
    for (const Fold& fold : space_.folds) {
      const bool waits = fold.op == Opcode::kAdd && rescalings_[sweeps.size()].maximum == nullptr;
      sweeps.push_back({Product(SizesOf(space_.batch)), space_.extent(fold.side),
                        space_.extent(1 - fold.side), waits, is_masked});
      if (!fold.values) continue;
      if (!ChooseType(*fold.inst, fold.values->width(), TypeOfValues(fold))) return false;
      ++products;
    }
    return space_.scores.size() <= kMaxScores && products > 0 && products < sweeps.size() &&
           target_.pays(sweeps);
  }

  bool IsRounding(const Instruction& inst) const {
    return target_.fp == FpMode::kFast && inst.Is(Opcode::kConvert) && IsFloat(inst.type()) &&
           BitWidth(inst.type()) >= 16 && BitWidth(inst.type()) <= 32;
  }

  const Instruction* Unrounded(const Instruction* member) const {
    while (OnlyPermutes(*member) || IsRounding(*member)) member = member->operand(0);
    return member;
  }

  // The reduction by `op` whose result for the same row an element is, or null.
  const Fold* ReductionAt(const Element& element, Opcode op, int side) const {
    const auto fold = std::ranges::find(space_.folds, element.inst, &Fold::inst);
    const bool matches =
        fold != space_.folds.end() && !fold->values && fold->op == op && fold->side == side &&
        Linearize(element.index, fold->inst->dims()) == Linearize(fold->index, fold->inst->dims());
    return matches ? &*fold : nullptr;
  }

  Element SourceOfOperand(const Instruction* member, int operand) const {
    return SourceOf(context_, {member->operand(operand), space_.members.at(member)});
  }

  // The maximum m, if `weights` is exp(x - m) and m is that of x.
  const Fold* MaximumOf(const Instruction* weights, int side) const {
    if (!weights->Is(Opcode::kExponential) || BitWidth(weights->type()) > 32 ||
        BitWidth(weights->type()) < (target_.fp == FpMode::kFast ? 16 : 32)) {
      return nullptr;
    }
    const Instruction* exponent = Unrounded(weights->operand(0));
    if (!exponent->Is(Opcode::kSubtract)) return nullptr;
    const Fold* maximum = ReductionAt(SourceOfOperand(exponent, 1), Opcode::kMaximum, side);
    return maximum != nullptr && space_.members.contains(exponent->operand(0)) &&
                   SourceOf(maximum->terms) == SourceOf(exponent->operand(0))
               ? maximum
               : nullptr;
  }

  // The sum of `weights`, if `shares` divides them by it, or multiplies them by its reciprocal.
  const Fold* TotalOf(const Instruction* shares, const Instruction* weights, int side) const {
    Element factor = SourceOfOperand(shares, 1);
    bool divides = shares->Is(Opcode::kDivide);
    for (;;) {
      const Instruction& inst = *factor.inst;
      const bool inverts = inst.Is(Opcode::kDivide) && IsSplatOf(inst.operand(0), 1);
      if (!inverts && !IsRounding(inst)) break;
      divides ^= inverts;
      factor = SourceOf(context_, {inst.operands().back(), factor.index});
    }
    const Fold* total = ReductionAt(factor, Opcode::kAdd, side);
    return divides && total != nullptr && total->inst->type() == ElementType::kF32 &&
                   Unrounded(total->terms) == weights
               ? total
               : nullptr;
  }

  Rescaling RescalingOf(const Fold& fold) const {
    if (fold.op != Opcode::kAdd) return {};
    Rescaling rescaling{.weights = Unrounded(fold.terms)};
    const Instruction* shares = rescaling.weights;
    if (fold.values && target_.fp == FpMode::kFast &&
        (shares->Is(Opcode::kDivide) || shares->Is(Opcode::kMultiply)) &&
        space_.members.contains(shares->operand(0))) {
      rescaling.weights = Unrounded(shares->operand(0));
      rescaling.total = TotalOf(shares, rescaling.weights, fold.side);
      if (rescaling.total == nullptr) return {};
    }
    rescaling.maximum = MaximumOf(rescaling.weights, fold.side);
    return rescaling;
  }

  // The first fold that waits, and the later ones that can run with it.
  std::vector<SweptFold> TakeSweep(std::vector<const Fold*>& waiting) const {
    const Fold& first = *waiting[0];
    const std::vector<Instruction*>& all = first.inst->parent()->instructions();
    std::vector<bool> must_follow(all.size());
    auto follows = [&](const Instruction* inst) -> bool { return must_follow[inst->position()]; };
    std::vector<SweptFold> sweep;
    auto is_in = [&](const Fold* fold) {
      return std::ranges::count(sweep, fold, &SweptFold::fold) > 0;
    };
    int64_t width = 0;
    auto next = waiting.begin();
    for (int64_t i = first.inst->position(); next != waiting.end() && !effects_.Has(*all[i]); ++i) {
      must_follow[i] = std::ranges::any_of(all[i]->operands(), follows) ||
                       std::ranges::any_of(all[i]->control_predecessors(), follows);
      if (all[i] != (*next)->inst) continue;
      const Fold& fold = **next++;
      const Rescaling& rescaling = rescalings_[&fold - space_.folds.data()];
      const bool is_rescaled = is_in(rescaling.maximum) &&
                               (rescaling.total == nullptr || is_in(rescaling.total)) &&
                               !(fold.values && follows(fold.values->inst()));
      const int64_t wider = width + (fold.values ? fold.values->width() : 0);
      if (!sweep.empty() && (fold.side != first.side || wider > target_.max_product_width ||
                             (must_follow[i] && !is_rescaled))) {
        continue;
      }
      sweep.push_back(is_rescaled && rescaling.total != nullptr
                          ? SweptFold{&fold, rescaling.weights, rescaling.total->inst}
                          : SweptFold{&fold});
      must_follow[i] = true;
      width = wider;
    }
    std::erase_if(waiting, is_in);
    return sweep;
  }

  static void Replace(Computation& computation,
                      const std::vector<std::pair<Instruction*, Instruction*>>& replacements) {
    for (const auto& [old, fresh] : replacements) {
      for (Instruction* inst : computation.instructions())
        std::ranges::replace(inst->mutable_operands(), old, fresh);
      if (computation.root() == old) computation.set_root(fresh);
    }
    PutOperandsFirst(computation);
  }

  IndexContext& context_;
  const ScoreSpace& space_;
  const AttentionTarget& target_;
  const SideEffects& effects_;
  OperandTypes types_;
  std::vector<Rescaling> rescalings_;  // For each fold.
};

bool FuseIn(Computation& computation, const AttentionTarget& target, const SideEffects& effects) {
  std::vector<Instruction*> dots = computation.instructions();
  std::erase_if(dots, [](const Instruction* inst) { return !inst->Is(Opcode::kDot); });
  if (dots.size() < 2) return false;
  std::optional<Users> users(computation);
  absl::flat_hash_set<const Instruction*> fused;
  for (Instruction* dot : dots) {
    if (fused.contains(dot)) continue;
    IndexContext context;
    const std::optional<ScoreSpace> space = ScoreSpace::Find(context, *users, dot);
    if (!space || !SweepPlanner(context, *space, target, effects).Run()) continue;
    for (const auto& [scores, matrices] : space->scores) fused.insert(scores);
    for (const Fold& fold : space->folds) fused.insert(fold.inst);
    users.emplace(computation);
  }
  return !fused.empty();
}

// A maximum or a sum that only its own sweep needs is not stored.
void DropUnusedOutputs(Computation& computation,
                       const absl::flat_hash_set<const Instruction*>& older) {
  const Users users(computation);
  for (Instruction* fusion : computation.instructions()) {
    if (older.contains(fusion) || !fusion->Is(Opcode::kFusion) || !fusion->shape().is_tuple())
      continue;
    Instruction* tuple = fusion->Get(attr::kCalls)->root();
    Operands kept;
    std::vector<Shape> shapes;
    for (Instruction* user : users.Of(fusion)) {
      kept.push_back(tuple->operand(user->Get(attr::kIndex)));
      shapes.push_back(user->shape());
      user->Set(attr::kIndex(std::ssize(kept) - 1));
    }
    tuple->mutable_operands() = std::move(kept);
    tuple->set_shape(Shape::Tuple(std::move(shapes)));
    fusion->set_shape(tuple->shape());
  }
}

}  // namespace

absl::StatusOr<bool> FuseAttention(Module& module, const AttentionTarget& target) {
  if (!CanOptimize(module)) return false;
  const SideEffects effects(module);
  bool changed = false;
  for (Computation* computation : SequentialComputations(module)) {
    absl::flat_hash_set<const Instruction*> older;
    for (const Instruction* inst : computation->instructions()) {
      if (inst->Is(Opcode::kFusion)) older.insert(inst);
    }
    if (!FuseIn(*computation, target, effects)) continue;
    RemoveDeadCode(*computation, effects);
    DropUnusedOutputs(*computation, older);
    changed = true;
  }
  if (changed) RemoveDeadCode(module);
  return changed;
}

absl::StatusOr<bool> LegalizeAttention(Module& module,
                                       absl::FunctionRef<absl::Status(const Instruction&)> runs) {
  auto take_apart = [&](Builder& b, Instruction* inst) -> absl::StatusOr<Instruction*> {
    const absl::Status status = IsAttention(*inst) ? runs(*inst) : absl::OkStatus();
    if (status.ok()) return nullptr;
    HLOCC_RETURN_IF_ERROR(RefuseIfBound(*inst, MessageOf(status)));
    return b.Inline(*inst->Get(attr::kCalls), inst->operands());
  };
  HLOCC_ASSIGN_OR_RETURN(const bool changed, RewriteSequential(module, take_apart));
  if (changed) module.RemoveUnusedComputations();
  return changed;
}

}  // namespace hlocc
