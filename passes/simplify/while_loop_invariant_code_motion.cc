// Computes before a loop what its body would compute alike in every iteration, and carries the
// result in the state.
//
// Carrying an array costs memory traffic, so what fusion does for free stays inside: broadcasts,
// slices, and cheap ops that make a large array out of small ones, such as a mask from two iotas.
// Arithmetic is never left on both sides, where the two copies might come to be rounded
// differently.

#include "lib/analysis/while_loop.h"
#include "passes/simplify/control_flow.h"
#include "passes/simplify/optimization.h"

namespace hlocc {
namespace {

constexpr int64_t kSmallBytes = 1024;

bool IsView(const Instruction* inst) {
  constexpr Opcode kViews[] = {Opcode::kConstant, Opcode::kIota,  Opcode::kBroadcast,
                               Opcode::kReshape,  Opcode::kSlice, Opcode::kDynamicSlice};
  return Contains(kViews, inst->opcode()) || ParameterElement(inst) >= 0;
}

bool IsCheap(const Instruction* inst) {
  return inst->HasTrait(kMovesData) || (inst->IsElementwise() && !inst->HasTrait(kExpensive));
}

// Which instructions of the body are invariant and gain by moving.
std::vector<bool> ChooseProfitable(const FlatLoop& loop, bool surely_runs,
                                   const SideEffects& effects) {
  const std::vector<Instruction*>& body = loop.body().instructions();
  std::vector<bool> chosen(body.size());
  // Of an invariant instruction, the bytes that the loop reads for its value; otherwise -1.
  std::vector<int64_t> bytes_read(body.size(), -1);
  for (const Instruction* inst : body) {
    // These may fail or never end, so they must not run if the body does not.
    const bool risky =
        inst->HasTrait(kControlFlow) || inst->Is(Opcode::kCustomCall) || inst->Has(attr::kCalls);
    if (inst->Is(Opcode::kParameter) || inst->Is(Opcode::kOptBarrier) || inst->shape().is_token() ||
        effects.Has(*inst) || (risky && !surely_runs)) {
      continue;
    }
    const int64_t bytes = inst->shape().byte_size();
    int64_t sources = 0;
    if (ParameterElement(inst) >= 0) {
      sources = loop.IsInvariant(ParameterElement(inst)) ? bytes : -1;
    } else {
      for (const Instruction* operand : inst->operands()) {
        const int64_t read = bytes_read[operand->position()];
        sources = sources < 0 || read < 0 ? -1 : std::min(sources + read, bytes);
      }
    }
    if (sources < 0) continue;
    const bool moves = inst->shape().is_array() && !IsView(inst) &&
                       (!IsCheap(inst) || bytes <= std::max(sources, kSmallBytes));
    chosen[inst->position()] = moves;
    bytes_read[inst->position()] = moves || inst->Is(Opcode::kConstant) ? bytes : sources;
  }
  return chosen;
}

// Extends `marked` to the operands of marked instructions, except those of instructions in `stops`.
void MarkOperands(const Computation& body, const std::vector<bool>& stops,
                  std::vector<bool>& marked) {
  for (auto it = body.instructions().rbegin(); it != body.instructions().rend(); ++it) {
    if (!marked[(*it)->position()] || stops[(*it)->position()]) continue;
    for (const Instruction* operand : (*it)->operands()) marked[operand->position()] = true;
  }
}

Instruction* Hoist(Builder& b, Instruction* inst, const Surroundings& around) {
  const std::optional<FlatLoop> loop = FlatLoop::Of(inst);
  const std::optional<int64_t> trips = TripCount(*inst);
  if (!loop || trips.value_or(2) < 2) return nullptr;
  const std::vector<Instruction*>& body = loop->body().instructions();
  std::vector<bool> outside = ChooseProfitable(*loop, trips.has_value(), around.effects);
  if (!Contains(outside, true)) return nullptr;
  MarkOperands(loop->body(), std::vector<bool>(body.size()), outside);

  std::vector<bool> moved(body.size());
  std::vector<bool> inside(body.size());
  for (const Instruction* x : body) {
    moved[x->position()] = outside[x->position()] && x->shape().is_array() && !IsView(x);
    inside[x->position()] = x == loop->body().root() || around.effects.Has(*x);
  }
  MarkOperands(loop->body(), moved, inside);

  Operands initial = inst->operand(0)->operands();
  std::vector<std::pair<const Instruction*, int64_t>> carried;
  std::vector<Instruction*> copies(body.size());
  for (const Instruction* x : body) {
    if (!outside[x->position()] || x->Is(Opcode::kParameter)) continue;
    Operands operands;
    for (const Instruction* operand : x->operands())
      operands.push_back(copies[operand->position()]);
    const int64_t element = ParameterElement(x);
    copies[x->position()] = element >= 0 ? loop->initial(element) : b.Clone(*x, operands);
    if (!moved[x->position()] || !inside[x->position()]) continue;
    carried.emplace_back(x, std::ssize(initial));
    initial.push_back(copies[x->position()]);
  }
  const auto unpack = [&](Builder& in, const Operands& elements) {
    return in.Tuple(Operands(elements.begin(), elements.begin() + loop->size()));
  };
  const auto pack = [&](Builder& in, const Operands& elements, Instruction* state) {
    Operands next = elements;
    for (int64_t i = 0; i < loop->size(); ++i) next[i] = in.Element(state, i);
    return next;
  };
  return ChangeState(b, *inst, {initial, unpack, pack, carried}, around.effects);
}

}  // namespace

absl::StatusOr<bool> HoistLoopInvariants(Module& module) {
  return RewriteEach(module, Opcode::kWhile, Hoist);
}

}  // namespace hlocc
