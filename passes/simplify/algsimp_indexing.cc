// Ops that take indices as values. A gather or scatter at one index, which is how JAX writes `x[i]`
// and `x.at[i].set(v)`, becomes a dynamic slice or update, and one at a constant index a slice.
// Gather and the dynamic ops clamp an index, but scatter drops an update that does not fit.

#include "lib/analysis/interval.h"
#include "passes/common/apply.h"
#include "passes/simplify/queries.h"
#include "passes/simplify/rule.h"

namespace hlocc {
namespace {

std::span<Instruction* const> IndicesOf(const Instruction* inst) {
  return std::span(inst->operands()).subspan(inst->Is(Opcode::kDynamicSlice) ? 1 : 2);
}

// Whether `inst` is an update of a window of these sizes at the indices that `user` has.
bool UpdatesSameWindow(const Instruction* inst, const Instruction* user, const Dims& window) {
  return inst->Is(Opcode::kDynamicUpdateSlice) && inst->operand(1)->dims() == window &&
         std::ranges::equal(IndicesOf(inst), IndicesOf(user));
}

Instruction* SliceAtConstant(RuleBuilder& b, Instruction* inst) {
  const std::optional<Dims> starts = ConstantStarts(inst);
  if (!starts) return nullptr;
  std::vector<SliceDim> slice;
  for (int64_t d = 0; d < inst->rank(); ++d) {
    slice.push_back({(*starts)[d], (*starts)[d] + inst->dims()[d], 1});
  }
  return b.Slice(inst->operand(0), slice);
}

// For a dynamic-slice or gather of an array whose elements are all equal.
Instruction* ReadUniform(RuleBuilder& b, Instruction* inst) {
  const Instruction* x = inst->operand(0);
  if (!x->Is(Opcode::kBroadcast) || x->operand(0)->rank() != 0) return nullptr;
  return x->shape().element_count() == 0 ? nullptr : b.Broadcast(x->operand(0), inst->dims());
}

Instruction* ReadBackUpdate(RuleBuilder&, Instruction* inst) {
  const Instruction* x = inst->operand(0);
  return UpdatesSameWindow(x, inst, inst->dims()) ? x->operand(1) : nullptr;
}

Instruction* UpdateWhole(RuleBuilder&, Instruction* inst) {
  return inst->operand(1)->dims() == inst->dims() ? inst->operand(1) : nullptr;
}

Instruction* UpdateWithItself(RuleBuilder&, Instruction* inst) {
  Instruction* x = inst->operand(0);
  const Instruction* update = inst->operand(1);
  const bool same = update->Is(Opcode::kDynamicSlice) && update->operand(0) == x &&
                    std::ranges::equal(IndicesOf(update), IndicesOf(inst));
  return same || SameSplat(x, update) ? x : nullptr;
}

Instruction* UpdateTwice(RuleBuilder& b, Instruction* inst) {
  const Instruction* inner = inst->operand(0);
  if (!UpdatesSameWindow(inner, inst, inst->operand(1)->dims()) || !b.HasOneUse(inner)) {
    return nullptr;
  }
  Operands operands = inst->operands();
  operands[0] = inner->operand(0);
  return b.Clone(*inst, operands);
}

bool HasOneIndexVector(const Instruction* indices, const Dims& index_map) {
  return !index_map.empty() && indices->shape().element_count() == std::ssize(index_map);
}

// A scalar start for each of `rank` dimensions, from one index vector.
Operands Starts(Builder& b, Instruction* indices, const Dims& index_map, int64_t rank) {
  const Shape scalar(indices->type());
  Operands starts(rank, std::ssize(index_map) < rank ? b.SplatInt(scalar, 0) : nullptr);
  for (int64_t i = 0; i < std::ssize(index_map); ++i) {
    if (const std::optional<int64_t> index = ConstantIndex(indices, i)) {
      starts[index_map[i]] = b.SplatInt(scalar, *index);
    } else {
      Instruction* vector = b.Reshape(indices, {std::ssize(index_map)});
      starts[index_map[i]] = b.Reshape(b.SliceInDim(vector, 0, i, i + 1), {});
    }
  }
  return starts;
}

Instruction* DynamicSlice(Builder& b, Instruction* x, const Operands& starts, const Dims& sizes) {
  Operands operands = {x};
  operands.insert(operands.end(), starts.begin(), starts.end());
  return b.Op(Opcode::kDynamicSlice, Shape(x->type(), sizes), operands,
              {attr::kDynamicSliceSizes(sizes)});
}

// With one index vector, any batching dimension has size 1 and starts at 0.
Instruction* GatherAtOneIndex(RuleBuilder& b, Instruction* inst) {
  Instruction* x = inst->operand(0);
  const Dims& index_map = inst->Get(attr::kStartIndexMap);
  const Dims& sizes = inst->Get(attr::kSliceSizes);
  if (!HasOneIndexVector(inst->operand(1), index_map) || Contains(sizes, 0)) return nullptr;
  const Operands starts = Starts(b, inst->operand(1), index_map, x->rank());
  return b.Reshape(DynamicSlice(b, x, starts, sizes), inst->dims());
}

// Whether a window fits at `starts`: a scalar pred, or null if it surely does.
Instruction* Fits(Builder& b, const Operands& starts, const Dims& window, const Dims& sizes) {
  Instruction* fits = nullptr;
  const auto require = [&](Instruction* start, Direction direction, int64_t bound) {
    Instruction* holds = b.Compare(direction, start, b.SplatInt(start->shape(), bound));
    fits = fits == nullptr ? holds : b.Op(Opcode::kAnd, {fits, holds});
  };
  for (size_t d = 0; d < starts.size(); ++d) {
    const std::optional<int64_t> known = ConstantIndex(starts[d]);
    const Interval range = known ? Interval{*known, *known} : Interval::Of(starts[d]->type());
    if (range.min < 0) require(starts[d], Direction::kGe, 0);
    if (range.max > sizes[d] - window[d]) require(starts[d], Direction::kLe, sizes[d] - window[d]);
  }
  return fits;
}

Instruction* ScatterAtOneIndex(RuleBuilder& b, Instruction* inst) {
  if (inst->shape().is_tuple()) return nullptr;
  Instruction* x = inst->operand(0);
  Instruction* update = inst->operand(2);
  const Dims& index_map = inst->Get(attr::kScatterDimsToOperandDims);
  const Computation& combiner = *inst->Get(attr::kToApply);
  if (!HasOneIndexVector(inst->operand(1), index_map) || !CanApplyToArrays(combiner, {x, update}) ||
      combiner.root()->shape() != Shape(x->type())) {
    return nullptr;
  }
  Dims window(x->rank(), 1);
  const Dims spanned = OtherDims(x->rank(), inst->Get(attr::kInsertedWindowDims),
                                 inst->Get(attr::kInputBatchingDims));
  for (size_t i = 0; i < spanned.size(); ++i) {
    window[spanned[i]] = update->dims()[inst->Get(attr::kUpdateWindowDims)[i]];
  }
  const Operands starts = Starts(b, inst->operand(1), index_map, x->rank());
  Instruction* old = DynamicSlice(b, x, starts, window);
  Instruction* value = ApplyToArrays(b, combiner, {old, b.Reshape(update, window)});
  // An update that does not fit is clamped, and then writes back what was there.
  if (Instruction* fits = Fits(b, starts, window, x->dims())) {
    value = b.Select(b.Broadcast(fits, window), value, old);
  }
  Operands operands = {x, value};
  operands.insert(operands.end(), starts.begin(), starts.end());
  return b.Op(Opcode::kDynamicUpdateSlice, x->shape().WithoutLayout(), operands);
}

}  // namespace

Rules IndexingRules() {
  return {
      Rule("dynamic-slice-constant", Opcode::kDynamicSlice, SliceAtConstant),
      Rule("dynamic-slice-uniform", Opcode::kDynamicSlice, ReadUniform),
      Rule("dynamic-slice-update", Opcode::kDynamicSlice, ReadBackUpdate),
      Rule("update-whole", Opcode::kDynamicUpdateSlice, UpdateWhole),
      Rule("update-with-itself", Opcode::kDynamicUpdateSlice, UpdateWithItself),
      Rule("update-twice", Opcode::kDynamicUpdateSlice, UpdateTwice),
      Rule("gather-uniform", Opcode::kGather, ReadUniform),
      Rule("gather-one-index", Opcode::kGather, GatherAtOneIndex),
      Rule("scatter-one-index", Opcode::kScatter, ScatterAtOneIndex),
  };
}

}  // namespace hlocc
