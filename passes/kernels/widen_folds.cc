// The emitters add up a plain sum in blocks, and in f32 if its type is narrower. Two kinds of fold
// are beyond that: one whose reducer is a formula, such as log-add-exp, for which no block can
// start from zero; and a scatter, whose totals lie in memory and meet their terms in any order.
// These keep their order, and get totals of a wider type instead:
//
//   reduce(x, init), to_apply=f  ->  convert(reduce(convert(x), convert(init)), to_apply=wider f)
//
// A scatter otherwise works in place, and converting its array must not cost more than in
// proportion to the updates. So a narrow one with few of them is first compacted. One in f32 stays
// as it is unless its elements are crowded, since any guard against a few crowded ones would slow
// all.

#include <algorithm>

#include "lib/analysis/index_map.h"
#include "lib/analysis/reducer.h"
#include "lib/ir/op_forms.h"
#include "lib/ir/rewrite.h"
#include "passes/common/apply.h"
#include "passes/common/compact_scatter.h"
#include "passes/kernels/kernel_passes.h"

namespace hlocc {
namespace {

// Up to here f32 keeps the bounds of sum_blocks.h, at one rounding for each step.
constexpr int64_t kMaxStepsOfReduction = 128;
constexpr int64_t kMaxStepsOfRunningTotal = 1024;
// Of a scatter, on average. Single elements take no longer to update in f64, but rows take up to
// twice as long, so those wait for the looser bound.
constexpr int64_t kMaxUpdatesOfElement = 64;
constexpr int64_t kMaxUpdatesOfRow = 1024;
// With more, to sort the updates is quicker than to convert the array.
constexpr int64_t kMaxElementsForUpdate = 32;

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

bool CanWiden(const Instruction& fold, Widening widen) {
  const Computation& reducer = *fold.Get(attr::kToApply);
  return IsPlain(&reducer) && RoundsTotals(reducer) &&
         std::ranges::any_of(reducer.Parameters(), [&](const Instruction* parameter) {
           return widen(parameter->type()) != parameter->type();
         });
}

Instruction* Widen(Builder& b, const Instruction& fold, Widening widen) {
  const Computation& reducer = *fold.Get(attr::kToApply);
  auto wider = [&](ElementType type) { return IsTypeOfTotal(reducer, type) ? widen(type) : type; };
  std::vector<ElementType> types;
  for (const Instruction* parameter : reducer.Parameters()) types.push_back(parameter->type());
  const int64_t count = fold.operand_count() / 2;
  Operands operands = fold.operands();
  std::vector<Shape> shapes = fold.shape().Leaves();
  for (int64_t i = 0; i < count; ++i) {
    // A scatter's indices stand between the two halves.
    for (Instruction** operand : {&operands[i], &operands[fold.operand_count() - count + i]}) {
      *operand = b.Convert(*operand, wider(types[i]));
    }
    shapes[i] = shapes[i].WithType(wider(types[i]));
  }
  const bool is_tuple = fold.shape().is_tuple();
  Instruction* wide = b.Clone(fold, std::move(operands));
  wide->set_shape(is_tuple ? Shape::Tuple(shapes) : shapes[0]);
  wide->Set(attr::kToApply(WidenReducer(b, reducer, wider)));
  if (!is_tuple) return b.Convert(wide, fold.type());
  Operands results;
  for (int64_t i = 0; i < count; ++i) {
    results.push_back(b.Convert(b.Element(wide, i), fold.shape().element(i).type()));
  }
  return b.Tuple(std::move(results));
}

bool IsFoldByFormula(const Instruction& inst) {
  return IsFold(inst) && inst.Has(attr::kToApply) && !SimpleReducerOps(*inst.Get(attr::kToApply));
}

// How many of a scatter's updates there are for each element; 0 if no two can meet.
double UpdatesOfElement(const Instruction& inst) {
  if (!inst.Is(Opcode::kScatter) || inst.Get(attr::kUniqueIndices)) return 0;
  const Shape& array = inst.operand(0)->shape();
  const Shape& updates = inst.operands().back()->shape();
  const Dims positions = OtherDims(updates.rank(), inst.Get(attr::kUpdateWindowDims));
  const int64_t batches = Product(Pick(array.dims(), inst.Get(attr::kInputBatchingDims)));
  if (array.element_count() == 0 || Product(Pick(updates.dims(), positions)) <= batches) return 0;
  return static_cast<double>(updates.element_count()) / static_cast<double>(array.element_count());
}

ElementType NarrowToF32(ElementType type) { return IsNarrowFloat(type) ? ElementType::kF32 : type; }

ElementType SingleToDouble(ElementType type) {
  if (type == ElementType::kC64) return ElementType::kC128;
  return type == ElementType::kF32 ? ElementType::kF64 : type;
}

Instruction* WidenNarrow(Builder& b, Instruction* inst) {
  const double updates = UpdatesOfElement(*inst);
  if ((!IsFoldByFormula(*inst) && updates == 0) || !CanWiden(*inst, NarrowToF32)) return nullptr;
  auto widen = [&](const Instruction& fold) { return Widen(b, fold, NarrowToF32); };
  const bool is_sparse = updates > 0 && updates * kMaxElementsForUpdate < 1;
  return is_sparse && HasWholeWindows(*inst) ? CompactScatter(b, *inst, widen) : widen(*inst);
}

bool IsLong(const Instruction& inst) {
  if (IsFoldByFormula(inst)) {
    return Product(FoldSizes(inst)) >
           (MatchCumulative(inst) ? kMaxStepsOfRunningTotal : kMaxStepsOfReduction);
  }
  const double updates = UpdatesOfElement(inst);
  return updates > kMaxUpdatesOfRow ||
         (updates > kMaxUpdatesOfElement && Product(IndexedWindows(inst).sizes) == 1);
}

Instruction* WidenLong(Builder& b, Instruction* inst) {
  return IsLong(*inst) && CanWiden(*inst, SingleToDouble) ? Widen(b, *inst, SingleToDouble)
                                                          : nullptr;
}

}  // namespace

absl::StatusOr<bool> WidenNarrowFolds(Module& module) {
  HLOCC_ASSIGN_OR_RETURN(const bool changed, Rewrite(module, WidenNarrow));
  if (changed) RemoveDeadCode(module);  // The narrow forms of compacted scatters.
  return changed;
}

absl::StatusOr<bool> WidenLongFolds(Module& module) { return Rewrite(module, WidenLong); }

}  // namespace hlocc
