// Orders each computation so that few large arrays are live at once.
//
// The order of the text is usually good, since it is the order of the user's program. This keeps
// it, with three changes. A kernel that frees as much as it allocates runs as soon as it can. One
// that reads only parameters waits until it is needed. And whoever reads an array that is about to
// be overwritten goes first, if it can, so that the array need not be copied.

#include <algorithm>

#include "passes/kernels/kernel_passes.h"
#include "passes/planning/kernel_kind.h"

namespace hlocc {
namespace {

constexpr int64_t kMinBytesToMove = 4096;

bool Renames(const Instruction& inst) { return IsView(inst) || inst.Is(Opcode::kGetTupleElement); }

class Scheduler {
 public:
  Scheduler(Computation& computation, const SideEffects& effects, bool is_loop_body)
      : computation_(computation), users_(computation), nodes_(computation.instructions().size()) {
    for (Instruction* inst : computation.instructions()) {
      Node& n = node(inst);
      const Instruction* source = Renames(*inst) ? inst->operand(0) : nullptr;
      n.array = source != nullptr && source->shape().is_array() ? node(source).array : inst;
      n.is_input = source != nullptr ? node(source).is_input
                                     : inst->Is(Opcode::kParameter) || inst->Is(Opcode::kConstant);
      n.can_move = IsKernel(*inst) && inst->shape().leaf_count() > 0 && !effects.Has(*inst);
      for (const Instruction* operand : inst->operands()) {
        auto& readers = node(node(operand).array).readers;
        if (Renames(*inst) || (!readers.empty() && readers.back() == inst)) continue;
        readers.push_back(inst);
        ++node(node(operand).array).unread;
      }
      if (n.can_move) FindOverwritten(*inst);
    }
    ++node(node(computation.root()).array).unread;
    if (is_loop_body && computation.root()->Is(Opcode::kTuple)) FindNextStates();
  }

  bool Run() {
    const std::vector<Instruction*> original = computation_.instructions();
    for (Instruction* inst : original) {
      if (!CanWait(*inst)) Emit(inst);
    }
    for (Instruction* inst : original) Emit(inst);
    computation_.SetInstructions(order_);
    return order_ != original;
  }

 private:
  struct Node {
    const Instruction* array = nullptr;            // What it is a view of.
    const Instruction* overwrites = nullptr;       // The array whose memory it would like to have.
    absl::InlinedVector<Instruction*, 2> readers;  // Of the array, through any views.
    const Instruction* last_reader = nullptr;
    int64_t unread = 0;
    bool is_input = false;
    bool can_move = false;
    bool done = false;
  };

  Node& node(const Instruction* inst) { return nodes_[inst->position()]; }

  void FindOverwritten(const Instruction& inst) {
    const Kernel kernel(inst);
    if (OverwrittenOperands(kernel.root()) == 0) return;
    const int64_t number = kernel.InputNumber(kernel.root().operand(0));
    if (number >= 0) node(&inst).overwrites = node(inst.operand(number)).array;
  }

  void FindNextStates() {
    for (const Instruction* state : users_.Of(computation_.Parameters()[0])) {
      if (!state->Is(Opcode::kGetTupleElement)) continue;
      Node& next = node(node(computation_.root()->operand(state->Get(attr::kIndex))).array);
      if (next.can_move && next.overwrites == nullptr) next.overwrites = state;
    }
  }

  bool CanWait(const Instruction& inst) {
    if (Renames(inst)) return !node(inst.operand(0)).done;
    return node(&inst).can_move && node(&inst).overwrites == nullptr &&
           inst.shape().byte_size() >= kMinBytesToMove &&
           std::ranges::all_of(inst.operands(),
                               [&](auto* operand) { return node(operand).is_input; });
  }

  bool IsReady(const Instruction& inst) {
    return !node(&inst).done && node(&inst).can_move &&
           std::ranges::all_of(inst.operands(), [&](const Instruction* operand) {
             return node(operand).done || node(operand).is_input;
           });
  }

  bool FreesMemory(const Instruction& inst) {
    const Instruction* target = node(&inst).overwrites;
    if (target != nullptr && node(target).unread > 1) return false;
    int64_t freed = 0;
    for (const Instruction* operand : inst.operands()) {
      const Node& array = node(node(operand).array);
      if (!array.is_input && array.unread == 1) freed += operand->shape().byte_size();
    }
    return freed >= std::max(kMinBytesToMove, inst.shape().byte_size());
  }

  // Schedules `first` after what it needs, and then what that makes worthwhile.
  void Emit(Instruction* first) {
    std::vector<Instruction*> stack = {first};
    while (!stack.empty()) {
      Instruction* inst = stack.back();
      if (!node(inst).done && PushPrerequisites(*inst, stack)) continue;
      stack.pop_back();
      if (std::exchange(node(inst).done, true)) continue;
      order_.push_back(inst);
      for (const Instruction* operand : inst->operands()) {
        Node& array = node(node(operand).array);
        if (Renames(*inst) || std::exchange(array.last_reader, inst) == inst) continue;
        if (--array.unread == 1) PushWorthwhile(array.readers, stack);
      }
      PushWorthwhile(users_.Of(inst), stack);
    }
  }

  bool PushPrerequisites(const Instruction& inst, std::vector<Instruction*>& stack) {
    const size_t size = stack.size();
    for (auto it = inst.operands().rbegin(); it != inst.operands().rend(); ++it) {
      if (!node(*it).done) stack.push_back(*it);
    }
    if (stack.size() > size) return true;
    if (const Instruction* target = std::exchange(node(&inst).overwrites, nullptr)) {
      for (Instruction* reader : node(target).readers) {
        if (reader != &inst && IsReady(*reader)) stack.push_back(reader);
      }
    }
    return stack.size() > size;
  }

  void PushWorthwhile(std::span<Instruction* const> candidates, std::vector<Instruction*>& stack) {
    for (auto it = candidates.rbegin(); it != candidates.rend(); ++it) {
      if (Renames(**it) || (IsReady(**it) && FreesMemory(**it))) stack.push_back(*it);
    }
  }

  Computation& computation_;
  const Users users_;
  std::vector<Node> nodes_;
  std::vector<Instruction*> order_;
};

}  // namespace

absl::StatusOr<bool> Schedule(Module& module) {
  const SideEffects effects(module);
  const std::vector<Computation*> computations = SequentialComputations(module);
  absl::flat_hash_set<const Computation*> bodies;
  bool changed = false;
  for (Computation* computation : computations) {
    for (const Instruction* inst : computation->instructions())
      bodies.insert(inst->Get(attr::kBody));
  }
  for (Computation* computation : computations) {
    changed |= Scheduler(*computation, effects, bodies.contains(computation)).Run();
  }
  return changed;
}

}  // namespace hlocc
