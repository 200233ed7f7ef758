// The emitters add up a plain sum in blocks, and in f32 if its type is narrower. Two kinds of fold
// are beyond that: one whose reducer is a formula, such as log-add-exp, for which no block can
// start from zero; and a scatter, whose totals lie in memory and meet their terms in any order.
// These keep their order, and get totals of a wider type instead:
//
//   reduce(x, init), to_apply=f  ->  convert(reduce(convert(x), convert(init)), to_apply=wider f)
//
// A scatter otherwise works in place, and converting its array must not cost more than in
// proportion to the updates. So one with few of them is first compacted.
//
// How many updates meet is known only at run time, and all of them may. Most f32 scatters have no
// crowded element, and would be slowed for nothing. So their indices are counted where that is the
// cheaper: long rows get f64 totals only at the crowded places, and shorter rows or a sparse
// scatter only in the runs that may have one.
//
// Where there is no f64, a formula becomes a tree, and a scatter's sum carries its own error.

#include <algorithm>

#include "lib/analysis/index_map.h"
#include "lib/analysis/reducer.h"
#include "lib/ir/op_forms.h"
#include "lib/ir/rewrite.h"
#include "lib/support/math.h"
#include "passes/common/apply.h"
#include "passes/common/compact_scatter.h"
#include "passes/common/expansion.h"
#include "passes/common/fold_trees.h"
#include "passes/kernels/kernel_passes.h"

namespace hlocc {
namespace {

// Up to here f32 keeps the bounds of sum_blocks.h, at one rounding for each step.
constexpr int64_t kMaxStepsOfReduction = 128;
constexpr int64_t kMaxStepsOfRunningTotal = 1024;
// Rows, as in the gradient of an embedding, have the bound of the matrix product that they stand
// for.
constexpr int64_t kMaxUpdatesOfRow = 1024;
// Up to here an f32 total errs by less than any narrow float's rounding.
constexpr int64_t kMaxUpdatesOfNarrow = 4096;

// Elements of the array for each of the updates. With more, to count the updates, or to sort them,
// is quicker than to convert the array.
constexpr int64_t kElementsWorthCounting = 4;
constexpr int64_t kElementsWorthSorting = 32;
// From this length, to count a row and look up its place costs little beside its update.
constexpr int64_t kMinLongRow = 64;
// From this one, to count it costs less than to add it in f64.
constexpr int64_t kMinCountedRow = 8;

// The frontend attributes of a scatter at whose elements few enough updates meet.
constexpr char kIsUncrowded[] = R"({hlocc_uncrowded="true"})";

using Widening = absl::FunctionRef<ElementType(ElementType)>;

Computation* WidenReducer(const Builder& outer, const Computation& reducer, Widening wider) {
  Builder b(outer.module()->AddComputation(reducer.name() + "_wide"), outer.origin());
  std::vector<Instruction*> values;
  for (const Instruction* inst : reducer.instructions()) {
    Operands operands;
    for (const Instruction* operand : inst->operands()) {
      operands.push_back(values[operand->position()]);
    }
    const ElementType type = wider(inst->type());
    if (inst->Is(Opcode::kTuple)) {
      values.push_back(b.Tuple(std::move(operands)));
    } else if (inst->Is(Opcode::kConstant)) {
      values.push_back(b.Convert(b.Clone(*inst, {}), type));
    } else if (inst->Is(Opcode::kConvert)) {
      values.push_back(b.Convert(operands[0], type));
    } else {
      values.push_back(b.Clone(*inst, std::move(operands)));
      values.back()->set_shape(Shape(type));
    }
  }
  b.computation()->set_root(values[reducer.root()->position()]);
  return b.computation();
}

int64_t CountUpdates(const Instruction& scatter) {
  return scatter.operands().back()->shape().element_count();
}

int64_t RowLength(const Instruction& scatter) { return Product(IndexedWindows(scatter).sizes); }

bool IsSparse(const Instruction& scatter, int64_t elements_for_update) {
  return scatter.operand(0)->shape().element_count() / elements_for_update > CountUpdates(scatter);
}

// The most updates of a scatter or a select-and-scatter that can meet at an element. For any other
// op, 0.
int64_t MostUpdatesOfElement(const Instruction& inst) {
  if (inst.Is(Opcode::kSelectAndScatter)) {
    int64_t most = 1;
    for (int64_t i = 0; i < inst.rank(); ++i) {
      const WindowDim& window = inst.Get(attr::kWindow)[i];
      most *= std::min(inst.operand(1)->dims()[i], CeilDiv(window.size, window.stride));
    }
    return most;
  }
  if (!inst.Is(Opcode::kScatter) || inst.Get(attr::kUniqueIndices)) return 0;
  const Shape& array = inst.operand(0)->shape();
  if (array.element_count() == 0 || CountUpdates(inst) == 0) return 0;
  const int64_t batches = Product(Pick(array.dims(), inst.Get(attr::kInputBatchingDims)));
  return CountUpdates(inst) / RowLength(inst) / batches;
}

const Computation& ReducerOf(const Instruction& fold) {
  return *fold.Get(fold.Is(Opcode::kSelectAndScatter) ? attr::kScatter : attr::kToApply);
}

bool CanWiden(const Instruction& fold, Widening widen) {
  const Computation& reducer = ReducerOf(fold);
  return IsPlain(&reducer) && RoundsTotals(reducer) &&
         std::ranges::any_of(reducer.Parameters(), [&](const Instruction* parameter) {
           return widen(parameter->type()) != parameter->type();
         });
}

Instruction* WidenSelectAndScatter(Builder& b, const Instruction& fold, Widening widen) {
  const ElementType type = widen(fold.type());
  Operands operands = fold.operands();
  for (Instruction*& operand : operands) operand = b.Convert(operand, type);
  const Computation& select = *fold.Get(attr::kSelect);
  Builder same(b.module()->AddComputation(select.name() + "_wide"), b.origin());
  Operands arguments = {same.Parameter(0, Shape(type)), same.Parameter(1, Shape(type))};
  const bool only_compares =
      select.root()->Is(Opcode::kCompare) && select.instructions().size() == 3;
  if (!only_compares) {
    for (Instruction*& argument : arguments) argument = same.Convert(argument, fold.type());
  }
  same.computation()->set_root(same.Inline(select, arguments));

  Instruction* wide = b.Clone(fold, std::move(operands));
  wide->set_shape(fold.shape().WithType(type));
  wide->Set(attr::kSelect(same.computation()));
  wide->Set(attr::kScatter(WidenReducer(b, ReducerOf(fold), widen)));
  return KeepNans({b, fold.operand(2)}, Expr(b, wide).As(fold.type()));
}

Instruction* Widen(Builder& b, const Instruction& fold, Widening widen) {
  if (fold.Is(Opcode::kSelectAndScatter)) return WidenSelectAndScatter(b, fold, widen);
  const Computation& reducer = ReducerOf(fold);
  auto wider = [&](ElementType type) { return IsTypeOfTotal(reducer, type) ? widen(type) : type; };
  std::vector<ElementType> types;
  for (const Instruction* parameter : reducer.Parameters()) types.push_back(parameter->type());
  const int64_t count = fold.operand_count() / 2;
  Operands operands = fold.operands();
  const std::vector<Shape> narrow_shapes = fold.shape().Leaves();
  std::vector<Shape> shapes;
  for (int64_t i = 0; i < count; ++i) {
    // A scatter's indices stand between the two halves.
    for (Instruction** operand : {&operands[i], &operands[fold.operand_count() - count + i]}) {
      *operand = b.Convert(*operand, wider(types[i]));
    }
    shapes.push_back(narrow_shapes[i].WithType(wider(types[i])));
  }
  const bool is_tuple = fold.shape().is_tuple();
  Instruction* wide = b.Clone(fold, std::move(operands));
  wide->set_shape(is_tuple ? Shape::Tuple(shapes) : shapes[0]);
  wide->Set(attr::kToApply(WidenReducer(b, reducer, wider)));
  if (fold.Is(Opcode::kScatter) && !is_tuple && IsNarrowFloat(types[0]) &&
      MostUpdatesOfElement(fold) <= kMaxUpdatesOfNarrow) {
    wide->Set(attr::kFrontendAttributes(kIsUncrowded));
  }
  Operands results;
  for (const Expr& total : ElementsOf(b, wide)) {
    const int64_t i = std::ssize(results);
    const Expr result = total.As(narrow_shapes[i].type());
    const bool converts_array = fold.Is(Opcode::kScatter) && result->type() != total->type() &&
                                fold.operand(i)->type() == result->type();
    results.push_back(converts_array ? KeepNans({b, fold.operand(i)}, result) : result);
  }
  return is_tuple ? b.Tuple(std::move(results)) : results[0];
}

bool IsFoldByFormula(const Instruction& inst) {
  return IsFold(inst) && inst.Has(attr::kToApply) && !SimpleReducerOps(*inst.Get(attr::kToApply));
}

Instruction* Uncrowded(Builder& b, const Instruction& scatter, Operands operands) {
  Instruction* marked = b.Clone(scatter, std::move(operands));
  marked->Set(attr::kFrontendAttributes(kIsUncrowded));
  return marked;
}

Instruction* WidenOrCompact(Builder& b, const Instruction& fold, Widening widen) {
  auto replace = [&](const Instruction& rows) { return Widen(b, rows, widen); };
  const bool compacts = fold.Is(Opcode::kScatter) && IsSparse(fold, kElementsWorthSorting);
  return compacts ? CompactScatter(b, fold, replace) : replace(fold);
}

ElementType NarrowToF32(ElementType type) { return IsNarrowFloat(type) ? ElementType::kF32 : type; }

ElementType SingleToDouble(ElementType type) {
  if (type == ElementType::kC64) return ElementType::kC128;
  return type == ElementType::kF32 ? ElementType::kF64 : type;
}

Instruction* WidenNarrow(Builder& b, Instruction* inst) {
  const bool is_fold = IsFoldByFormula(*inst) || MostUpdatesOfElement(*inst) > 1;
  return is_fold && CanWiden(*inst, NarrowToF32) ? WidenOrCompact(b, *inst, NarrowToF32) : nullptr;
}

// The most steps for which the totals of `fold` may stay in f32.
int64_t MaxSteps(const Instruction& fold) {
  if (!fold.Is(Opcode::kScatter)) {
    return MatchCumulative(fold) ? kMaxStepsOfRunningTotal : kMaxStepsOfReduction;
  }
  return RowLength(fold) > 1 ? kMaxUpdatesOfRow : kMaxStepsOfReduction;
}

bool IsLong(const Instruction& inst) {
  const int64_t steps =
      IsFoldByFormula(inst) ? Product(FoldSizes(inst)) : MostUpdatesOfElement(inst);
  return steps > 0 && steps > MaxSteps(inst) && inst.Get(attr::kFrontendAttributes) != kIsUncrowded;
}

// A conditional, between the scatter as it is and its wide form.
Instruction* WidenIfCrowded(Builder& outer, const Instruction& scatter) {
  Instruction* operands = outer.Tuple(scatter.operands());
  auto branch = [&](bool is_crowded) {
    Builder b(outer.module()->AddComputation(is_crowded ? "crowded" : "uncrowded"), &scatter);
    const Exprs own = ElementsOf(b, b.Parameter(0, operands->shape()));
    Instruction* plain = Uncrowded(b, scatter, Operands(own.begin(), own.end()));
    b.computation()->set_root(is_crowded ? WidenOrCompact(b, *plain, SingleToDouble) : plain);
    return b.computation();
  };
  return outer.Op(Opcode::kConditional, scatter.shape(),
                  {MayBeCrowded(outer, scatter, MaxSteps(scatter)), operands, operands},
                  {attr::kTrueComputation(branch(true)), attr::kFalseComputation(branch(false))});
}

Instruction* WidenLong(Builder& b, const Instruction& fold, bool may_branch) {
  if (!IsLong(fold) || !CanWiden(fold, SingleToDouble)) return nullptr;
  if (!fold.Is(Opcode::kScatter)) return Widen(b, fold, SingleToDouble);
  const int64_t places = CountPlaces(fold);
  const bool is_crowded = CountUpdates(fold) / RowLength(fold) / places >= MaxSteps(fold);
  if (!is_crowded && HasWholeWindows(fold) && RowLength(fold) >= kMinLongRow &&
      places <= CountUpdates(fold) / kElementsWorthCounting) {
    return SetCrowdedAside(b, *Uncrowded(b, fold, fold.operands()), MaxSteps(fold),
                           [&](const Instruction& rows) { return Widen(b, rows, SingleToDouble); });
  }
  const bool counts = may_branch && !is_crowded &&
                      (IsSparse(fold, kElementsWorthCounting) || RowLength(fold) >= kMinCountedRow);
  return counts ? WidenIfCrowded(b, fold) : WidenOrCompact(b, fold, SingleToDouble);
}

// Kahan's sum, with a second array for what each total has too much.
Instruction* Compensate(Builder& b, const Instruction& scatter) {
  Builder step(b.module()->AddComputation("compensated_sum"), b.origin());
  Exprs in;
  for (int i = 0; i < 4; ++i) in.emplace_back(step, step.Parameter(i, Shape(scatter.type())));
  const Expr term = in[2] - (in[1] + in[3]);
  const Expr total = in[0] + term;
  const Expr excess = (total - in[0]) - term;
  const Expr is_finite = (excess - excess).Compare(Direction::kEq, excess.Int(0));
  step.computation()->set_root(step.Tuple({total, is_finite.Select(excess, excess.Int(0))}));

  const Operands& x = scatter.operands();
  Instruction* both =
      b.Clone(scatter, {x[0], b.Splat(x[0]->shape(), 0), x[1], x[2], b.Splat(x[2]->shape(), 0)});
  both->set_shape(Shape::Tuple({scatter.shape(), scatter.shape()}));
  both->Set(attr::kToApply(step.computation()));
  return b.Element(both, 0);
}

Instruction* ShortenLong(Builder& b, const Instruction& fold) {
  if (!IsLong(fold) || !CanWiden(fold, SingleToDouble)) return nullptr;
  if (!fold.Is(Opcode::kScatter)) return FoldByTree(b, fold, kMaxStepsOfReduction);
  if (SimpleReducerOps(ReducerOf(fold)) != std::vector{Opcode::kAdd}) return nullptr;
  auto replace = [&](const Instruction& rows) { return Compensate(b, rows); };
  return IsSparse(fold, kElementsWorthSorting) ? CompactScatter(b, fold, replace) : replace(fold);
}

absl::StatusOr<bool> WidenAll(Module& module, Rewriter widen) {
  HLOCC_ASSIGN_OR_RETURN(const bool changed, Rewrite(module, widen));
  if (changed) RemoveDeadCode(module);  // The narrow scatters that served as patterns.
  return changed;
}

}  // namespace

absl::StatusOr<bool> WidenNarrowFolds(Module& module) { return WidenAll(module, WidenNarrow); }

absl::StatusOr<bool> WidenLongFolds(Module& module, const PassContext& context) {
  return WidenAll(module, [&](Builder& b, Instruction* inst) {
    if (context.Get("f64") == 0) return ShortenLong(b, *inst);
    return WidenLong(b, *inst, context.Get("may-branch") != 0);
  });
}

}  // namespace hlocc
