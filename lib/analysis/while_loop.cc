#include "lib/analysis/while_loop.h"

#include <limits>
#include <string>

namespace hlocc {
namespace {

// A value, seen from inside some calls or fusions.
struct Value {
  const Instruction* inst;
  absl::InlinedVector<const Instruction*, 2> callers;  // Innermost last.
  Dims path;  // The tuple elements still to be taken from `inst`, the first one last.

  Value Operand(int64_t i) const { return {inst->operand(i), callers, {}}; }
};

// Follows a value back to the instruction that computes it, or for a bounded number of steps.
Value Trace(Value value) {
  constexpr int kMaxSteps = 32;
  for (int step = 0; step < kMaxSteps; ++step) {
    const Instruction* inst = value.inst;
    if (inst->Is(Opcode::kCopy)) {
      value.inst = inst->operand(0);
    } else if (inst->Is(Opcode::kGetTupleElement)) {
      value.path.push_back(inst->Get(attr::kIndex));
      value.inst = inst->operand(0);
    } else if (inst->Is(Opcode::kTuple) && !value.path.empty()) {
      value.inst = inst->operand(value.path.back());
      value.path.pop_back();
    } else if (inst->Is(Opcode::kCall) || inst->Is(Opcode::kFusion)) {
      value.callers.push_back(inst);
      value.inst = inst->CalledComputations()[0]->root();
    } else if (inst->Is(Opcode::kParameter) && !value.callers.empty()) {
      value.inst = value.callers.back()->operand(inst->Get(attr::kParameterNumber));
      value.callers.pop_back();
    } else {
      break;
    }
  }
  return value;
}

Value StateElement(const Instruction* state, int64_t index) {
  return Trace({state, {}, index < 0 ? Dims{} : Dims{index}});
}

// The index in the loop's state of a traced value that is read straight from it.
std::optional<int64_t> StateIndex(const Value& value) {
  if (!value.inst->Is(Opcode::kParameter) || !value.callers.empty()) return std::nullopt;
  if (value.path.size() > 1) return std::nullopt;
  return value.path.empty() ? -1 : value.path[0];
}

std::optional<WideInt> ConstantValue(const Value& value) {
  const Instruction* inst = value.inst;
  if (!inst->Is(Opcode::kConstant) || !inst->shape().is_scalar() || !IsInteger(inst->type()) ||
      inst->literal().is_elided()) {
    return std::nullopt;
  }
  return GetWideInt(inst->literal(), 0);
}

// The value of an operand in the condition or body that is the same in every iteration.
std::optional<WideInt> InvariantValue(const Instruction& loop, const Value& value) {
  const std::optional<int64_t> index = StateIndex(value);
  if (!index) return ConstantValue(value);
  if (StateIndex(StateElement(loop.Get(attr::kBody)->root(), *index)) != index) return std::nullopt;
  return ConstantValue(StateElement(loop.operand(0), *index));
}

// How far the body moves a state element, as the step of least magnitude that wraps to the same.
std::optional<WideInt> Step(const Instruction& loop, int64_t index) {
  const Value next = StateElement(loop.Get(attr::kBody)->root(), index);
  const bool adds = next.inst->Is(Opcode::kAdd);
  if (!adds && !next.inst->Is(Opcode::kSubtract)) return std::nullopt;
  Value counter = Trace(next.Operand(0));
  Value amount = Trace(next.Operand(1));
  if (adds && StateIndex(counter) != index) std::swap(counter, amount);
  const std::optional<WideInt> step = InvariantValue(loop, amount);
  if (StateIndex(counter) != index || !step) return std::nullopt;
  const int unused = 128 - BitWidth(next.inst->type());
  return static_cast<WideInt>(static_cast<unsigned __int128>(adds ? *step : -*step) << unused) >>
         unused;
}

// The iterations of `for (i = start; i DIRECTION limit; i += step)`, were integers unbounded.
std::optional<WideInt> CountSteps(WideInt start, Direction direction, WideInt limit, WideInt step) {
  if (IsGreater(direction)) return CountSteps(-start, Mirrored(direction), -limit, -step);
  const WideInt distance = limit - start + (direction == Direction::kLe ? 1 : 0);
  if (direction == Direction::kEq   ? distance != 0
      : direction == Direction::kNe ? distance == 0
                                    : distance <= 0) {
    return 0;
  }
  if (step == 0) return std::nullopt;
  if (direction == Direction::kEq) return 1;
  if ((distance < 0) != (step < 0)) return std::nullopt;
  if (direction == Direction::kNe) {
    return distance % step == 0 ? std::optional(distance / step) : std::nullopt;
  }
  return (distance + step - 1) / step;
}

// Reads the condition as `counter DIRECTION limit`, and notes what follows from that.
void AnalyzeCondition(const Instruction& loop, WhileLoopFacts& facts) {
  const Value test = Trace({loop.Get(attr::kCondition)->root(), {}, {}});
  if (test.inst->Is(Opcode::kConstant) && test.inst->shape().is_scalar() &&
      !test.inst->literal().is_elided() && test.inst->literal().GetInt(0) == 0) {
    facts.trip_count = 0;
  }
  if (!test.inst->Is(Opcode::kCompare)) return;
  for (int side = 0; side < 2; ++side) {
    const std::optional<int64_t> index = StateIndex(Trace(test.Operand(side)));
    if (!index) continue;
    auto counter = std::ranges::find(facts.counters, *index, &InductionVariable::index);
    if (counter == facts.counters.end()) continue;
    Direction direction = test.inst->Get(attr::kDirection);
    if (side == 1) direction = Mirrored(direction);
    const Interval all = Interval::Of(test.inst->operand(0)->type());
    // Whatever the limit is, a unit step towards it stops there before it can wrap.
    if (direction == Direction::kLt && counter->step == 1) {
      counter->range = {counter->start, std::max(counter->start, all.max - 1)};
    }
    if (direction == Direction::kGt && counter->step == -1) {
      counter->range = {std::min(counter->start, all.min + 1), counter->start};
    }

    const std::optional<WideInt> limit = InvariantValue(loop, Trace(test.Operand(1 - side)));
    if (!limit) continue;
    const auto count = CountSteps(counter->start, direction, *limit, counter->step);
    if (count && *count <= std::numeric_limits<int64_t>::max() &&
        all.Holds(counter->start + *count * counter->step)) {
      facts.trip_count = static_cast<int64_t>(*count);
    }
  }
}

const Shape& ElementShape(const Shape& state, int64_t index) {
  return index < 0 ? state : state.element(index);
}

}  // namespace

WhileLoopFacts AnalyzeWhileLoop(const Instruction& loop) {
  WhileLoopFacts facts;
  const Shape& state = loop.shape();
  for (int64_t i = state.is_tuple() ? 0 : -1; i < std::ssize(state.elements()); ++i) {
    const Shape& shape = ElementShape(state, i);
    if (!shape.is_scalar() || !IsInteger(shape.type())) continue;
    const std::optional<WideInt> start = ConstantValue(StateElement(loop.operand(0), i));
    const std::optional<WideInt> step = start ? Step(loop, i) : std::nullopt;
    if (step) facts.counters.push_back({i, *start, *step, std::nullopt});
  }
  AnalyzeCondition(loop, facts);
  if (facts.trip_count.value_or(0) == 0) return facts;
  for (InductionVariable& counter : facts.counters) {
    const WideInt last = counter.start + (*facts.trip_count - 1) * counter.step;
    if (Interval::Of(ElementShape(state, counter.index).type()).Holds(last)) {
      counter.range = {std::min(counter.start, last), std::max(counter.start, last)};
    }
  }
  return facts;
}

}  // namespace hlocc
