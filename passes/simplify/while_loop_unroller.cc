// Replaces a loop of a few iterations with copies of its body.
//
// That pays for a tiny loop, and for one that does only elementwise work on its arrays, however
// large they are: JAX's random number generator makes five trips over its arrays, and unrolled it
// fuses into one pass that keeps them in registers. Other loops would only take longer to compile.

#include "lib/analysis/while_loop.h"
#include "passes/simplify/control_flow.h"
#include "passes/simplify/optimization.h"

namespace hlocc {
namespace {

constexpr int64_t kSmallElements = 64;
constexpr int64_t kExpensiveWeight = 8;

bool IsSmall(const Instruction* inst) { return inst->shape().element_count() <= kSmallElements; }

bool IsWorthUnrolling(const Computation& body, int64_t trips, const UnrollLimits& limits) {
  int64_t size = 0;
  bool elementwise = true;
  bool tiny = true;
  for (const Instruction* inst : body.instructions()) {
    if (inst->HasTrait(kControlFlow) || inst->Has(attr::kCalls)) return false;
    if (inst->operands().empty() || inst->Is(Opcode::kTuple) ||
        inst->Is(Opcode::kGetTupleElement) || inst->Is(Opcode::kBroadcast) ||
        inst->Is(Opcode::kReshape)) {
      continue;
    }
    const bool small = IsSmall(inst) && std::ranges::all_of(inst->operands(), IsSmall);
    tiny &= small;
    // Picking a scalar out of a small table costs nothing once the index is a constant.
    if (small && (inst->Is(Opcode::kSlice) || inst->Is(Opcode::kDynamicSlice))) continue;
    elementwise &= inst->IsElementwise();
    const bool cheap = inst->HasTrait(kMovesData) || inst->IsElementwise();
    size += cheap && !inst->HasTrait(kExpensive) ? 1 : kExpensiveWeight;
  }
  return (tiny && size <= limits.max_tiny_size / trips) ||
         (elementwise && size <= limits.max_elementwise_size / trips);
}

}  // namespace

absl::StatusOr<bool> UnrollLoops(Module& module, const UnrollLimits& limits) {
  const auto unroll = [&](Builder& b, Instruction* loop,
                          const Surroundings& around) -> Instruction* {
    const Computation& body = *loop->Get(attr::kBody);
    const std::optional<int64_t> trips = TripCount(*loop);
    if (!trips || around.effects.Has(*loop->Get(attr::kCondition))) return nullptr;
    if (*trips > 1 && (*trips > limits.max_trips || !IsWorthUnrolling(body, *trips, limits))) {
      return nullptr;
    }
    Instruction* state = loop->operand(0);
    for (int64_t trip = 0; trip < *trips; ++trip) state = InlineOn(b, body, state);
    return state;
  };
  return RewriteEach(module, Opcode::kWhile, unroll);
}

}  // namespace hlocc
