// The gradient of `w[i]` is `sum + dynamic-update-slice(zeros, u, i)`, and that of `w[ids]` is
// `sum + scatter(zeros, ids, u)`. In a loop, rolled or not, each sweeps all of `w` at every step.
// This adds `u` to its windows of the sum and leaves the rest alone.
//
// Adding 0 changes -0 and nothing else. But a sum is -0 only if both of its terms are, so an array
// that starts at 0 and is only ever added to never holds one. A multiply-add is the exception:
// 0 + a * b is -0 if the product underflows. Any term may yet become a product, so those of the
// sums that this relies on are shielded from contraction.
//
// The gradient of a loop that reads its own state starts from an array of which nothing is known.
// Such a loop becomes two. The first is as it was, and looks for a -0 after 1, 2, 4... trips. Its
// sweeps soon remove them all, and the second loop then takes over.

#include "passes/simplify/while_loop_accumulation.h"

#include "lib/analysis/reducer.h"
#include "passes/common/compact_scatter.h"
#include "passes/common/expansion.h"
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
// A second loop doubles the code, which a sweep of a smaller array does not repay.
constexpr int64_t kMinSearchedElements = 2048;
constexpr int64_t kMaxVersionedSize = 1000;

bool IsScatterAdd(const Instruction* inst) {
  if (!inst->Is(Opcode::kScatter) || inst->shape().is_tuple()) return false;
  const Computation& reducer = *inst->Get(attr::kToApply);
  return SimpleReducerOps(reducer) == std::vector{Opcode::kAdd} &&
         reducer.root()->type() == inst->type() && inst->operand(2)->type() == inst->type();
}

bool IsScatterSet(const Instruction& inst) {
  return inst.Is(Opcode::kScatter) && inst.Get(attr::kToApply)->root()->Is(Opcode::kParameter);
}

bool IsSparseScatter(const Instruction& scatter) {
  const auto updates = static_cast<double>(scatter.operand(2)->shape().element_count());
  const auto indices = static_cast<double>(scatter.operand(1)->shape().element_count());
  return updates > 0 && HasWholeWindows(scatter) &&
         kCostOfMerging + kCostOfElement * updates + kCostOfIndex * indices <
             static_cast<double>(scatter.shape().element_count());
}

bool IsUpdateOfZeros(const Instruction* term) {
  return (term->Is(Opcode::kDynamicUpdateSlice) ||
          (IsScatterAdd(term) && IsSparseScatter(*term))) &&
         IsSplatOf(term->operand(0), 0.0);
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

// For each element of a flat tuple, or for an array, whether it is sure to hold no -0.
using Sums = std::vector<bool>;

bool MayHaveAccumulation(const Module& module) {
  return std::ranges::any_of(module.Computations(), [](const Computation* computation) {
    return std::ranges::any_of(computation->instructions(), [](const Instruction* inst) {
      return inst->Is(Opcode::kAdd) && std::ranges::any_of(inst->operands(), IsUpdateOfZeros);
    });
  });
}

// Follows sums through loops and branches, and narrows the additions to them.
class Narrower {
 public:
  // What holds in a computation, if `Sums` do of its one parameter.
  struct Facts {
    std::vector<Sums> of;    // By position.
    int64_t narrowable = 0;  // The additions, here and in what it calls.
    Computation* narrowed = nullptr;
  };

  Facts& FactsOf(const Computation& computation, const Sums& parameter) {
    const auto [entry, is_new] = known_.try_emplace({&computation, parameter});
    Facts& facts = entry->second;
    if (!is_new) return facts;
    for (const Instruction* inst : computation.instructions()) {
      Sums sums = inst->Is(Opcode::kParameter) ? parameter : SumsOf(*inst, facts);
      sums.resize(inst->shape().is_tuple() ? inst->shape().elements().size() : 1);
      if (inst->shape().is_array() && !IsFloat(ComponentType(inst->type()))) sums[0] = true;
      facts.of.push_back(std::move(sums));
      if (SumOperand(*inst, facts) >= 0) ++facts.narrowable;
    }
    return facts;
  }

  // Those of `state` that stay so in every trip.
  Sums Lasting(const Computation& body, Sums state) {
    for (Sums assumed; state != assumed;) {
      assumed = state;
      const Sums& next = FactsOf(body, assumed).of[body.root()->position()];
      for (size_t i = 0; i < state.size(); ++i) state[i] = assumed[i] && next[i];
    }
    return state;
  }

  // A copy, since another caller may start from other values.
  Computation* Narrowed(Module& module, const Computation& computation, const Sums& parameter) {
    Facts& facts = FactsOf(computation, parameter);
    if (facts.narrowed == nullptr) {
      facts.narrowed = module.CloneComputation(computation);
      Narrow(*facts.narrowed, computation, facts);
    }
    return facts.narrowed;
  }

  // `computation` is `original` or a copy of it.
  void Narrow(Computation& computation, const Computation& original, const Facts& facts) {
    struct Change {
      int64_t sum = -1;   // SumOperand.
      int64_t term = -1;  // Of any other add to a sum.
      std::vector<Computation*> callees;
    };
    std::vector<Change> changes;
    for (const Instruction* inst : original.instructions()) {
      Change& change = changes.emplace_back(Change{SumOperand(*inst, facts)});
      for (const auto& [callee, parameter] : Calls(*inst, facts))
        change.callees.push_back(Narrowed(*computation.parent(), *callee, parameter));
      if (!inst->Is(Opcode::kAdd) || !IsSum(inst, facts)) continue;
      for (int64_t i : {0, 1}) {
        if (!IsSum(inst->operand(i), facts)) change.term = i;
      }
    }
    auto next = changes.begin();
    const auto narrow = [&](Builder& b, Instruction* inst) -> Instruction* {
      const Change& change = *next++;
      if (!change.callees.empty()) return SetCallees(inst, change.callees);
      if (change.sum >= 0) {
        const Instruction& term = *inst->operand(1 - change.sum);
        return (term.Is(Opcode::kScatter) ? AddAtIndices : AddInWindow)(
            b, inst->operand(change.sum), term);
      }
      if (change.term < 0) return nullptr;
      Operands operands = inst->operands();
      operands[change.term] = Shielded(b, operands[change.term]);
      return operands == inst->operands() ? nullptr : b.Clone(*inst, std::move(operands));
    };
    HLOCC_CHECK(Rewrite(computation, narrow).ok());
  }

 private:
  using Call = std::pair<const Computation*, Sums>;

  static bool IsSum(const Instruction* inst, const Facts& facts) {
    return inst->shape().is_array() && facts.of[inst->position()][0];
  }

  // Which operand of `inst` is a sum to which it adds an update of zeros, or -1.
  static int64_t SumOperand(const Instruction& inst, const Facts& facts) {
    for (int64_t i = 0; inst.Is(Opcode::kAdd) && i < 2; ++i) {
      if (IsSum(inst.operand(i), facts) && IsUpdateOfZeros(inst.operand(1 - i))) return i;
    }
    return -1;
  }

  static Instruction* SetCallees(Instruction* inst, const std::vector<Computation*>& callees) {
    if (inst->Is(Opcode::kWhile)) {
      inst->Set(attr::kBody(callees[0]));
    } else if (inst->Has(attr::kBranchComputations)) {
      inst->Set(attr::kBranchComputations(callees));
    } else {
      inst->Set(attr::kTrueComputation(callees[0]));
      inst->Set(attr::kFalseComputation(callees[1]));
    }
    return inst;
  }

  // A loop's body, or the branches of a conditional, with what holds when they start.
  std::vector<Call> Calls(const Instruction& inst, const Facts& facts) {
    std::vector<Call> calls;
    auto start = [&](int64_t i) { return facts.of[inst.operand(i)->position()]; };
    if (inst.Is(Opcode::kWhile)) {
      calls.emplace_back(inst.Get(attr::kBody), Lasting(*inst.Get(attr::kBody), start(0)));
    } else if (inst.Is(Opcode::kConditional)) {
      for (const Computation* branch : inst.Branches())
        calls.emplace_back(branch, start(std::ssize(calls) + 1));
    }
    return calls;
  }

  Sums SumsOf(const Instruction& inst, Facts& facts) {
    auto is_sum = [&](const Instruction* operand) { return IsSum(operand, facts); };
    const std::span<Instruction* const> operands = inst.operands();
    Sums sums;
    for (const auto& [callee, parameter] : Calls(inst, facts)) {
      const Facts& inner = FactsOf(*callee, parameter);
      facts.narrowable = std::min<int64_t>(facts.narrowable + inner.narrowable, INT32_MAX);
      const Sums& result =
          inst.Is(Opcode::kWhile) ? parameter : inner.of[callee->root()->position()];
      sums.resize(result.size(), true);
      for (size_t i = 0; i < sums.size(); ++i) sums[i] = sums[i] && result[i];
    }
    if (inst.Is(Opcode::kTuple)) std::ranges::transform(operands, std::back_inserter(sums), is_sum);
    if (inst.Is(Opcode::kGetTupleElement) && inst.shape().is_array())
      return {facts.of[operands[0]->position()][inst.Get(attr::kIndex)]};
    if (!sums.empty() || !inst.shape().is_array()) return sums;
    if (inst.Is(Opcode::kAdd)) return {std::ranges::any_of(operands, is_sum)};
    if (IsScatterAdd(&inst)) return {is_sum(operands[0])};
    const bool only_moves =
        inst.HasTrait(kMovesData) || inst.Is(Opcode::kSelect) || IsScatterSet(inst);
    return {IsSplatOf(&inst, 0.0) || (only_moves && std::ranges::all_of(operands, is_sum))};
  }

  std::map<Call, Facts> known_;
};

// Whether none of the arrays in the one parameter holds a -0.
Computation* BuildSearch(const Builder& outer, const Shape& arrays) {
  Builder b(outer.module()->AddComputation("has_no_negative_zero"), outer.origin());
  Instruction* yes = b.SplatInt(Shape(ElementType::kPred), 1);
  Expr all(b, yes);
  for (const Expr& x : ElementsOf(b, b.Parameter(0, arrays))) {
    const ElementType bits = IntegerType(BitWidth(x->type()), /*is_signed=*/false);
    Instruction* differs = x.BitsAs(bits).Compare(Direction::kNe, x.Real(-0.0).BitsAs(bits));
    all = all & Expr(b, b.Op(Opcode::kReduce, {differs, yes},
                             {attr::kDimensions(Iota(x->rank())),
                              attr::kToApply(b.Reducer(Opcode::kAnd, ElementType::kPred))}));
  }
  b.computation()->set_root(all);
  return b.computation();
}

// Runs the loop until it ends, or these elements of its state are seen to hold no -0.
Instruction* RunUntilSums(Builder& b, const FlatLoop& loop, const Dims& searched,
                          SideEffects& effects) {
  Operands initial = loop.inst().operand(0)->operands();
  initial.push_back(IndexConstant(b, 0));  // The trips so far, or -1 once it is so.
  auto unpack = [](Builder& inner, const Operands& elements) {
    return inner.Tuple({elements.begin(), elements.end() - 1});
  };
  auto pack = [&](Builder& inner, const Operands& elements, Instruction* next) {
    const Exprs state = ElementsOf(inner, next);
    Operands arrays;
    for (int64_t i : searched) arrays.push_back(state[i]);
    Instruction* tuple = inner.Tuple(arrays);
    Builder skip(inner.module()->AddComputation("not_yet"), inner.origin());
    Instruction* nothing = inner.Tuple({});
    skip.Parameter(0, nothing->shape());
    skip.computation()->set_root(skip.SplatInt(Shape(ElementType::kPred), 0));
    const Expr trips(inner, elements.back());
    Instruction* is_due = (trips & (trips + 1)).Compare(Direction::kEq, trips.Int(0));
    const Expr is_done(
        inner, inner.Op(Opcode::kConditional, Shape(ElementType::kPred), {is_due, tuple, nothing},
                        {attr::kTrueComputation(BuildSearch(inner, tuple->shape())),
                         attr::kFalseComputation(skip.computation())}));
    Operands result(state.begin(), state.end());
    result.push_back(is_done.Select(trips.Int(-1), trips + 1));
    return result;
  };
  Instruction* state = ChangeState(b, loop.inst(), {initial, unpack, pack}, effects);
  Builder test(state->operand(0)->operand(0)->Get(attr::kCondition), b.origin());
  const Expr trips(test, test.Element(test.computation()->Parameters()[0], loop.size()));
  test.computation()->set_root(Expr(test, test.computation()->root()) & (trips >= 0));
  return state;
}

// What is left of `budget` after a copy of `computation` and of all that it calls; below 0 if none.
int64_t AfterCopy(const Computation& computation, int64_t budget) {
  for (const Instruction* inst : computation.instructions()) {
    if (--budget < 0) break;
    for (const Computation* callee : inst->CalledComputations())
      budget = AfterCopy(*callee, budget);
  }
  return budget;
}

Instruction* Version(Builder& b, Instruction* inst, SideEffects& effects) {
  const std::optional<FlatLoop> loop = inst->Is(Opcode::kWhile) ? FlatLoop::Of(inst) : std::nullopt;
  if (!loop || effects.Has(*inst) || AfterCopy(loop->body(), kMaxVersionedSize) < 0) return nullptr;
  Narrower narrower;
  Sums assumed;
  for (int64_t i = 0; i < loop->size(); ++i) {
    const Shape& shape = loop->initial(i)->shape();
    assumed.push_back(shape.is_array() && IsFloat(shape.type()) && BitWidth(shape.type()) >= 16 &&
                      shape.element_count() >= kMinSearchedElements && !loop->IsInvariant(i));
  }
  auto gain = [&](const Sums& sums) {
    return narrower.FactsOf(loop->body(), narrower.Lasting(loop->body(), sums)).narrowable;
  };
  const int64_t most = gain(assumed);
  if (most == 0) return nullptr;
  Dims searched;
  for (int64_t i = 0; i < loop->size(); ++i) {
    if (!assumed[i]) continue;
    assumed[i] = false;
    assumed[i] = gain(assumed) < most;
    if (assumed[i]) searched.push_back(i);
  }
  if (searched.empty()) return nullptr;
  Instruction* second = b.Clone(*inst, {RunUntilSums(b, *loop, searched, effects)});
  second->Set(attr::kBody(
      narrower.Narrowed(*b.module(), loop->body(), narrower.Lasting(loop->body(), assumed))));
  second->Erase(attr::kBackendConfig);  // It may state the trips of the whole loop.
  return second;
}

}  // namespace

absl::StatusOr<bool> NarrowLoopAccumulation(Module& module) {
  if (!CanOptimize(module) || !MayHaveAccumulation(module)) return false;
  Narrower narrower;
  const Narrower::Facts& facts = narrower.FactsOf(*module.entry(), {});
  if (facts.narrowable == 0) return false;
  narrower.Narrow(*module.entry(), *module.entry(), facts);
  module.RemoveUnusedComputations();
  return true;
}

absl::StatusOr<bool> VersionLoopAccumulation(Module& module) {
  if (!CanOptimize(module) || !MayHaveAccumulation(module)) return false;
  SideEffects effects(module);
  return Rewrite(module, [&](Builder& b, Instruction* inst) { return Version(b, inst, effects); });
}

}  // namespace hlocc
