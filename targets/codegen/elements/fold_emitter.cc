#include "targets/codegen/elements/fold_emitter.h"

#include <algorithm>

#include "lib/analysis/reducer.h"
#include "passes/planning/sum_blocks.h"
#include "targets/codegen/elements/grouped_taps.h"

namespace hlocc {
Combiner::Combiner(ElementEmitter& emitter, const Instruction& fold)
    : emitter_(emitter),
      arithmetic_(emitter.arithmetic()),
      b_(emitter.loops().ir()),
      fold_(fold),
      reducer_(fold.Get(attr::kToApply)),
      types_(TotalTypes(fold)) {
  if (reducer_ == nullptr) {
    ops_ = {types_[0] == ElementType::kPred ? Opcode::kOr : Opcode::kAdd};
  } else {
    ops_ = SimpleReducerOps(*reducer_).value_or(ops_);
  }
}

ElementType Combiner::ResultType(size_t i) const {
  return fold_.shape().is_tuple() ? fold_.shape().element(i).type() : fold_.type();
}

bool Combiner::Drifts() const { return hlocc::Drifts(fold_); }

Values Combiner::Initial() {
  if (reducer_ == nullptr) return {arithmetic_.Constant(Literal(Shape(types_[0])), 0, 1)};
  Values initial;
  for (size_t i = 0; i < count(); ++i) {
    const Instruction* value = fold_.operand(count() + i);
    initial.push_back(arithmetic_.Convert(emitter_.Emit({value}).value, value->type(), types_[i]));
  }
  return initial;
}

Values Combiner::Neutral() {
  if (reducer_ == nullptr || ops_.empty()) return Initial();
  Values neutral;
  for (size_t i = 0; i < count(); ++i) {
    neutral.push_back(arithmetic_.Constant(IdentityOf(ops_[i], types_[i]), 0, 1));
  }
  return neutral;
}

Values Combiner::NeutralLike(const Values& like) {
  Values neutral = Neutral();
  for (llvm::Value*& total : neutral) total = Splat(b_, total, LanesOf(like[0]));
  return neutral;
}

Values Combiner::Widen(Values operands) {
  for (size_t i = 0; i < operands.size(); ++i) {
    operands[i] = arithmetic_.Convert(operands[i], fold_.operand(i)->type(), types_[i % count()]);
  }
  return operands;
}

Values Combiner::Step(const Values& totals, Values operands) {
  operands = Widen(std::move(operands));
  if (reducer_ != nullptr) return Merge(totals, std::move(operands));
  return {arithmetic_.Accumulate(types_[0], operands[0], operands[1], totals[0])};
}

Values Combiner::Merge(Values a, Values b) {
  if (ops_.empty()) {
    a.insert(a.end(), b.begin(), b.end());
    return emitter_.Apply(*reducer_, std::move(a));
  }
  for (size_t i = 0; i < count(); ++i) {
    const int lanes = std::max(LanesOf(a[i]), LanesOf(b[i]));
    a[i] = arithmetic_.Emit(ops_[i], types_[i],
                            Values{Splat(b_, a[i], lanes), Splat(b_, b[i], lanes)});
  }
  return a;
}

Values Combiner::MergeUnordered(Values a, Values b) {
  if (ops_.empty()) {
    // The reducer may break ties by order, as arg-max does among NaNs.
    const int64_t position = PositionInput(fold_).value();
    llvm::Value* in_order = b_.CreateICmpSLE(a[position], b[position]);
    for (size_t i = 0; i < count(); ++i) {
      llvm::Value* first = Select(b_, in_order, a[i], b[i]);
      b[i] = Select(b_, in_order, b[i], a[i]);
      a[i] = first;
    }
  }
  return Merge(std::move(a), std::move(b));
}

Values Combiner::MergeLanes(Values partials, int lanes) {
  for (int half = LanesOf(partials[0]) / 2; half >= lanes; half /= 2) {
    Values low;
    Values high;
    for (llvm::Value* partial : partials) {
      low.push_back(SliceLanes(b_, partial, 0, half));
      high.push_back(SliceLanes(b_, partial, half, half));
    }
    partials = MergeUnordered(std::move(low), std::move(high));
  }
  return partials;
}

Values Combiner::MergeRows(std::vector<Values> rows) {
  const int n = RegisterLanes(std::ssize(rows));
  for (Values& row : rows) row = MergeLanes(std::move(row), n);
  rows.resize(n, Values(rows.back()));
  if (LanesOf(rows[0][0]) < n) {
    Values all = MergeRows({rows.begin(), rows.begin() + n / 2});
    const Values later = MergeRows({rows.begin() + n / 2, rows.end()});
    for (size_t k = 0; k < count(); ++k) {
      all[k] = Shuffle(b_, SliceLanes(b_, all[k], 0, n), SliceLanes(b_, later[k], 0, n), n,
                       [&](int i) { return i < n / 2 ? i : i + n / 2; });
    }
    return all;
  }
  // As in a transpose, but each exchange of blocks leaves two rows that merge into one.
  for (int block = n / 2; block > 0; block /= 2) {
    for (int row = 0; row < block; ++row) {
      Values low, high;
      for (size_t k = 0; k < count(); ++k) {
        llvm::Value* pair[] = {rows[row][k], rows[row + block][k]};
        ExchangeBlocks(b_, pair[0], pair[1], block);
        low.push_back(pair[0]);
        high.push_back(pair[1]);
      }
      rows[row] = MergeUnordered(std::move(low), std::move(high));
    }
  }
  return rows[0];
}

Values Combiner::WithInitial(Values total) {
  return reducer_ == nullptr || ops_.empty() ? total : Merge(total, Initial());
}

llvm::Value* Combiner::ScanLanes(llvm::Value* x) {
  const int lanes = LanesOf(x);
  llvm::Value* neutral = Splat(b_, Neutral()[0], lanes);
  for (int half = 1; half < lanes; half *= 2) {
    // The upper half of each block takes in the last lane of its lower half.
    llvm::Value* lower = Shuffle(b_, x, neutral, lanes, [&](int i) {
      return (i & half) != 0 ? (i & -half) - 1 : lanes + i;
    });
    x = Merge({lower}, {x})[0];
  }
  return x;
}

Values Combiner::Finish(Values totals) {
  for (size_t i = 0; i < count(); ++i) {
    totals[i] = arithmetic_.Convert(totals[i], types_[i], ResultType(i));
  }
  return totals;
}

std::vector<Element> Combiner::InputsAt(const Index& index) const {
  std::vector<Element> inputs;
  inputs.reserve(count());
  for (size_t i = 0; i < count(); ++i) inputs.push_back({fold_.operand(i), index});
  return inputs;
}

Values Combiner::Read(const Index& index) {
  Values values;
  for (const Element& input : InputsAt(index)) {
    values.push_back(Splat(b_, emitter_.Emit(input).value, RegisterLanes(LanesOf(index))));
  }
  return Widen(std::move(values));
}

void Combiner::Write(std::span<const ArrayRef> outputs, const Index& index, Values totals) {
  totals = Finish(std::move(totals));
  for (size_t i = 0; i < count(); ++i) emitter_.Write(outputs[i], index, totals[i]);
}

FoldGroup::FoldGroup(ElementEmitter& emitter, std::span<const Element> folds, bool partial,
                     int64_t step_lanes)
    : emitter_(emitter), across_lanes_(step_lanes > 1) {
  for (const Element& fold : folds) {
    members_.push_back({fold, Combiner(emitter, *fold.inst), carried_.size()});
    Combiner& combiner = members_.back().combiner;
    const int lanes = RegisterLanes(across_lanes_ ? step_lanes : LanesOf(fold.index));
    for (llvm::Value* start : partial ? combiner.Neutral() : combiner.Initial()) {
      carried_.push_back(Splat(emitter.loops().ir(), start, lanes));
    }
  }
}

Values FoldGroup::Totals(size_t i) const {
  auto first = carried_.begin() + members_[i].first_total;
  return {first, first + members_[i].combiner.count()};
}

void FoldGroup::SetTotals(size_t i, const Values& totals) {
  std::ranges::copy(totals, carried_.begin() + members_[i].first_total);
}

void FoldGroup::Walk(const LoopNest& nest, absl::FunctionRef<void(const Index&)> take) {
  WalkTogether(nest, [&](std::span<const Index> points) { std::ranges::for_each(points, take); });
}

void FoldGroup::WalkSteps(const LoopNest& nest, size_t copies) {
  WalkTogether(nest, [&](std::span<const Index> steps) { Step(steps, copies); });
}

void FoldGroup::WalkTogether(const LoopNest& nest, LoopBuilder::NestBody take) {
  std::vector<size_t> sums;
  SumLimits limits = kLooseSumLimits;
  for (size_t i = 0; i < size(); ++i) {
    if (!combiner(i).Drifts()) continue;
    sums.push_back(i);
    if (fold(i).inst->Has(attr::kToApply)) limits = kReductionLimits;
  }
  auto in_block = [&](absl::FunctionRef<void()> inside) {
    std::vector<Values> before;
    for (size_t i : sums) SetTotals(i, combiner(i).NeutralLike(before.emplace_back(Totals(i))));
    inside();
    for (size_t n = 0; n < sums.size(); ++n) {
      SetTotals(sums[n], combiner(sums[n]).Merge(before[n], Totals(sums[n])));
    }
  };
  emitter_.loops().ForEach(sums.empty() ? nest : CutIntoBlocks(nest, limits), carried_, in_block,
                           take);
}

void FoldGroup::Step(std::span<const Index> steps, size_t copies) {
  LoopBuilder& loops = emitter_.loops();
  llvm::IRBuilder<>& b = loops.ir();
  std::vector<Reads> all_reads;
  std::vector<Element> inputs;
  for (const Member& member : members_) {
    const size_t copy = all_reads.size() % copies;
    all_reads.push_back(copy < steps.size() ? FoldReadsOf(loops.indices(), *member.element.inst,
                                                          member.element.index, steps[copy])
                                            : Reads{});
    for (const Read& read : all_reads.back()) inputs.push_back({read.operand, read.index});
  }
  const std::vector<Placed> values = emitter_.EmitTogether(inputs);
  auto next_value = values.begin();
  for (size_t member = 0; member < size(); ++member) {
    const Reads& reads = all_reads[member];
    if (reads.empty()) continue;
    Values totals = Totals(member);
    const int width = LanesOf(totals[0]);
    // A remainder reaches only the first lanes of the partial results.
    const int active = across_lanes_ ? LanesOf(steps[0]) : width;
    const int lanes = RegisterLanes(active);
    Values before;
    for (llvm::Value* total : totals) before.push_back(SliceLanes(b, total, 0, lanes));
    Values operands;
    for (size_t i = 0; i < reads.size(); ++i)
      operands.push_back(Splat(b, (next_value++)->value, lanes));
    Values after = combiner(member).Step(before, operands);
    if (!reads[0].guards.empty()) {
      llvm::Value* inside = loops.Holds(reads[0].guards).value;  // Padding is passed over.
      for (size_t i = 0; i < after.size(); ++i) after[i] = Select(b, inside, after[i], before[i]);
    }
    for (size_t i = 0; i < totals.size(); ++i) {
      totals[i] = Shuffle(b, SliceLanes(b, after[i], 0, width), totals[i], width,
                          [&](int lane) { return lane < active ? lane : width + lane; });
    }
    SetTotals(member, totals);
  }
}

void RunningTotal::Walk(const LoopNest& nest, LoopBuilder::NestBody body) {
  auto in_block = [&](absl::FunctionRef<void()> inside) {
    const Values before = carried_;
    const Values outer = std::exchange(before_block_, Complete(before));
    carried_ = combiner_.NeutralLike(before);
    inside();
    carried_ = combiner_.Merge(before, carried_);
    before_block_ = outer;
  };
  loops_.ForEach(combiner_.Drifts() ? CutIntoBlocks(nest, kLooseSumLimits) : nest, carried_,
                 in_block, body);
}

Values RunningTotal::Complete(const Values& partial) {
  return before_block_.empty() ? partial : combiner_.Merge(before_block_, partial);
}

std::vector<Values> EmitFolds(ElementEmitter& emitter, std::span<const Element> folds) {
  const LoopNest nest = emitter.FoldNest(folds[0]);
  if (auto results = EmitGroupedTaps(emitter, folds, nest)) return *std::move(results);
  const bool across_lanes = nest.Lanes() > 1;
  const size_t copies = across_lanes || nest.loops.empty() ? 1 : nest.loops.back().step;
  std::vector<Element> parts;
  std::vector<size_t> ends;  // Of those of each fold.
  for (const Element& fold : folds) {
    for (int lane = 0; lane < (across_lanes ? LanesOf(fold.index) : 0); ++lane)
      parts.push_back({fold.inst, emitter.loops().indices().AtLane(fold.index, lane).value()});
    if (!across_lanes) parts.insert(parts.end(), copies, fold);
    ends.push_back(parts.size());
  }
  const bool is_partial = across_lanes || copies > 1;
  FoldGroup group(emitter, parts, is_partial, nest.Lanes());
  group.WalkSteps(nest, copies);
  std::vector<Values> results;
  size_t part = 0;
  for (size_t end : ends) {
    Combiner& combiner = group.combiner(part);
    std::vector<Values> totals;
    while (part < end) totals.push_back(group.Totals(part++));
    Values total = across_lanes ? combiner.MergeRows(totals) : totals[0];
    for (size_t i = 1; i < copies; ++i) total = combiner.MergeUnordered(total, totals[i]);
    results.push_back(combiner.Finish(is_partial ? combiner.WithInitial(total) : total));
  }
  return results;
}

}  // namespace hlocc
