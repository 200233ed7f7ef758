#include "lib/analysis/integer_ranges.h"

#include <bit>

#include "lib/analysis/while_loop.h"

namespace hlocc {
namespace {

std::optional<Interval> OfLiteral(const Literal& literal) {
  constexpr int64_t kMaxScanned = 4096;
  const int64_t count = literal.shape().element_count();
  if (literal.is_elided() || count == 0 || count > kMaxScanned) return std::nullopt;
  Interval range = {GetWideInt(literal, 0), GetWideInt(literal, 0)};
  for (int64_t i = 1; i < count; ++i) {
    const WideInt value = GetWideInt(literal, i);
    range = range.Union({value, value});
  }
  return range;
}

Interval OfComparison(Direction direction, Interval a, Interval b) {
  if (IsGreater(direction)) std::swap(a, b);
  const auto truth = [](bool always, bool never) { return Interval{always, !never}; };
  if (direction == Direction::kLt || direction == Direction::kGt)
    return truth(a.max < b.min, a.min >= b.max);
  if (direction == Direction::kLe || direction == Direction::kGe)
    return truth(a.max <= b.min, a.min > b.max);
  const bool same = a == b && a.min == a.max;
  const bool apart = a.max < b.min || b.max < a.min;
  return direction == Direction::kEq ? truth(same, apart) : truth(apart, same);
}

std::optional<Interval> OfProduct(const Interval& a, const Interval& b) {
  // Two u64 values can overflow even a WideInt.
  const WideInt limit = WideInt{1} << 63;
  if (a.max > limit || b.max > limit) return std::nullopt;
  const auto [min, max] = std::minmax({a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max});
  return Interval{min, max};
}

// The largest value with no bit above the highest of `value`.
WideInt FillBits(WideInt value) {
  return (WideInt{1} << std::bit_width(static_cast<uint64_t>(value))) - 1;
}

Interval Max(const Interval& a, const Interval& b) {
  return {std::max(a.min, b.min), std::max(a.max, b.max)};
}
Interval Min(const Interval& a, const Interval& b) {
  return {std::min(a.min, b.min), std::min(a.max, b.max)};
}

}  // namespace

absl::flat_hash_map<const Computation*, CounterRanges> FindCounterRanges(const Module& module) {
  absl::flat_hash_map<const Computation*, CounterRanges> all;
  const auto add = [&](const Computation* callee, const CounterRanges& ranges) {
    auto [known, is_first] = all.try_emplace(callee, ranges);
    absl::erase_if(known->second, [&](const auto& entry) { return !ranges.contains(entry.first); });
    for (auto& [index, range] : known->second) range = range.Union(ranges.at(index));
  };
  for (const Computation* computation : module.Computations()) {
    for (const Instruction* inst : computation->instructions()) {
      if (!inst->Is(Opcode::kWhile)) {
        for (const Computation* callee : inst->CalledComputations()) add(callee, {});
        continue;
      }
      CounterRanges ranges;
      for (const InductionVariable& counter : AnalyzeWhileLoop(*inst).counters) {
        if (counter.range) ranges[counter.index] = *counter.range;
      }
      add(inst->Get(attr::kBody), ranges);
      add(inst->Get(attr::kCondition), {});
    }
  }
  return all;
}

Interval IntegerRanges::Of(const Instruction* inst) const {
  const auto found = ranges_.find(inst);
  return found != ranges_.end() ? found->second : Interval::Of(inst->type());
}

Interval IntegerRanges::Add(const Instruction* inst) {
  const Interval all = Interval::Of(inst->type());
  const std::optional<Interval> range = Unwrapped(inst);
  return range && all.Holds(*range) && *range != all ? ranges_[inst] = *range : all;
}

std::optional<Interval> IntegerRanges::OfBinary(const Instruction* inst) const {
  const Interval a = Of(inst->operand(0));
  const Interval b = Of(inst->operand(1));
  const int bits = BitWidth(inst->type());
  const bool natural = a.min >= 0 && b.min >= 0;
  switch (inst->opcode()) {
    case Opcode::kCompare:
      return OfComparison(inst->Get(attr::kDirection), a, b);
    case Opcode::kAdd:
      return Interval{a.min + b.min, a.max + b.max};
    case Opcode::kSubtract:
      return Interval{a.min - b.max, a.max - b.min};
    case Opcode::kMultiply:
      return OfProduct(a, b);
    case Opcode::kMaximum:
      return Max(a, b);
    case Opcode::kMinimum:
      return Min(a, b);
    case Opcode::kDivide:
      if (!natural || b.min == 0) return std::nullopt;
      return Interval{a.min / b.max, a.max / b.min};
    case Opcode::kRemainder:
      if (b.min <= 0) return std::nullopt;
      return Interval{std::clamp<WideInt>(a.min, 1 - b.max, 0),
                      std::clamp<WideInt>(a.max, 0, b.max - 1)};
    case Opcode::kAnd:
      if (natural) return Interval{0, std::min(a.max, b.max)};
      if (a.min < 0 && b.min < 0) return std::nullopt;
      return Interval{0, a.min >= 0 ? a.max : b.max};
    case Opcode::kOr:
    case Opcode::kXor:
      if (!natural) return std::nullopt;
      return Interval{0, FillBits(std::max(a.max, b.max))};
    case Opcode::kShiftRightLogical:
    case Opcode::kShiftRightArithmetic:
      if (!natural || b.max >= bits) return std::nullopt;
      if (inst->Is(Opcode::kShiftRightArithmetic) && a.max >> (bits - 1) != 0) return std::nullopt;
      return Interval{a.min >> static_cast<int>(b.max), a.max >> static_cast<int>(b.min)};
    default:
      return std::nullopt;
  }
}

// The range of the result if integers were unbounded.
std::optional<Interval> IntegerRanges::Unwrapped(const Instruction* inst) const {
  if (inst->Is(Opcode::kConstant)) return OfLiteral(inst->literal());
  if (inst->Is(Opcode::kIota)) {
    return Interval{0, std::max<int64_t>(inst->dims()[inst->Get(attr::kIotaDimension)] - 1, 0)};
  }
  if (inst->Is(Opcode::kGetTupleElement) && inst->operand(0)->Is(Opcode::kParameter)) {
    const auto found = counters_.find(inst->Get(attr::kIndex));
    return found != counters_.end() ? std::optional(found->second) : std::nullopt;
  }
  if (inst->operands().empty() || !IsIntegerOrPred(inst->operand(0)->type())) return std::nullopt;
  const Interval first = Of(inst->operand(0));
  if (inst->HasTrait(kMovesData)) {
    const bool reads_second = inst->Is(Opcode::kPad) || inst->Is(Opcode::kDynamicUpdateSlice);
    const int64_t sources =
        inst->Is(Opcode::kConcatenate) ? inst->operand_count() : (reads_second ? 2 : 1);
    // A gather from an empty array gives zeros.
    Interval range = inst->operand(0)->shape().element_count() == 0 ? Interval{} : first;
    for (int64_t i = 1; i < sources; ++i) range = range.Union(Of(inst->operand(i)));
    return range;
  }
  switch (inst->opcode()) {
    case Opcode::kConvert:
      return first;
    case Opcode::kNegate:
      return Interval{-first.max, -first.min};
    case Opcode::kAbs:
      return Interval{0, std::max(-first.min, first.max)};
    case Opcode::kSelect:
      return Of(inst->operand(1)).Union(Of(inst->operand(2)));
    case Opcode::kClamp:
      return Min(Max(first, Of(inst->operand(1))), Of(inst->operand(2)));
    default:
      return inst->IsElementwise() && inst->operand_count() == 2 ? OfBinary(inst) : std::nullopt;
  }
}

}  // namespace hlocc
