// Front ends pass everything that a loop reads through its state, where a constant looks like any
// other array. This makes constants, iotas and broadcasts inside the loop instead, so that they
// fold and fuse. For a broadcast of something else, the loop carries only the operand.

#include "passes/simplify/while_loop_constant_sinking.h"

#include "passes/simplify/control_flow.h"
#include "passes/simplify/optimization.h"

namespace hlocc {
namespace {

// A larger constant would be stored twice, and gains nothing from being seen.
constexpr int64_t kMaxConstantElements = 1024;

bool IsSmallConstant(const Instruction* inst, int64_t most) {
  return inst->Is(Opcode::kConstant) && inst->shape().is_array() &&
         inst->shape().element_count() <= most;
}

// What the state must still hold for `initial` to be made again inside. May be null.
Instruction* Remainder(Instruction* initial, int64_t most) {
  if (initial->Is(Opcode::kBroadcast)) initial = initial->operand(0);
  return IsSmallConstant(initial, most) || initial->Is(Opcode::kIota) ? nullptr : initial;
}

Instruction* Remake(Builder& b, Instruction* inst, Instruction* remainder, Instruction* element) {
  if (inst == remainder) return element;
  if (inst->operands().empty()) return b.Clone(*inst, {});
  return b.Clone(*inst, {Remake(b, inst->operand(0), remainder, element)});
}

template <int64_t kMost>
Instruction* Sink(Builder& b, Instruction* inst, const Surroundings& around) {
  const std::optional<FlatLoop> loop = FlatLoop::Of(inst);
  if (!loop) return nullptr;
  Operands remainders;
  for (int64_t i = 0; i < loop->size(); ++i) {
    remainders.push_back(loop->IsInvariant(i) ? Remainder(loop->initial(i), kMost)
                                              : loop->initial(i));
  }
  std::vector<bool> sunk;
  for (const Instruction* remainder : remainders) sunk.push_back(remainder == nullptr);
  if (const int64_t i = ElementToKeep(*inst, around, sunk); i >= 0)
    remainders[i] = loop->initial(i);
  if (remainders == inst->operand(0)->operands()) return nullptr;
  Operands initial;
  std::ranges::remove_copy(remainders, std::back_inserter(initial), nullptr);

  const auto unpack = [&](Builder& inside, const Operands& elements) {
    Operands state;
    for (int64_t i = 0, next = 0; i < loop->size(); ++i) {
      Instruction* element = remainders[i] == nullptr ? nullptr : elements[next++];
      state.push_back(Remake(inside, loop->initial(i), remainders[i], element));
    }
    return inside.Tuple(std::move(state));
  };
  const auto pack = [&](Builder& inside, const Operands& elements, Instruction* state) {
    Operands next;
    for (int64_t i = 0; i < loop->size(); ++i) {
      if (remainders[i] == nullptr) continue;
      next.push_back(loop->IsInvariant(i) ? elements[next.size()] : inside.Element(state, i));
    }
    return next;
  };
  return ChangeState(b, *inst, {initial, unpack, pack}, around.effects);
}

}  // namespace

absl::StatusOr<bool> SinkLoopConstants(Module& module) {
  return RewriteEach(module, Opcode::kWhile, Sink<kMaxConstantElements>);
}

absl::StatusOr<bool> SinkLoopWeights(Module& module) {
  return RewriteEach(module, Opcode::kWhile, Sink<INT64_MAX>);
}

}  // namespace hlocc
