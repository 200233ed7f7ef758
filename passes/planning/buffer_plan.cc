#include "passes/planning/buffer_plan.h"

#include <algorithm>
#include <numeric>

#include "lib/analysis/arena.h"
#include "passes/planning/in_place.h"
#include "passes/planning/kernel_kind.h"

namespace hlocc {
namespace {

constexpr int64_t kMaxStackSlot = StackLimits().array_bytes;

using Plan = ComputationPlan;

// The number of the first leaf under `path`.
int64_t LeafNumber(const Shape& shape, std::span<const int64_t> path) {
  if (path.empty()) return 0;
  int64_t before = 0;
  for (int64_t i = 0; i < path[0]; ++i) before += shape.element(i).leaf_count();
  return before + LeafNumber(shape.element(path[0]), path.subspan(1));
}

// The leaves of a tuple's element, from those of the tuple.
std::vector<int> LeavesOfElement(const Instruction& element, const std::vector<int>& of_tuple) {
  const int64_t index = element.Get(attr::kIndex);
  const auto first = of_tuple.begin() + LeafNumber(element.operand(0)->shape(), {&index, 1});
  return {first, first + element.shape().leaf_count()};
}

}  // namespace

class BufferPlan::Planner {
 public:
  Planner(BufferPlan& all, const Computation& computation, Plan::Role role,
          std::vector<int> partners)
      : all_(all), computation_(computation), role_(role), end_(std::ssize(instructions())) {
    plan_.partners = std::move(partners);
    plan_.steps.resize(end_);
  }

  Plan Run() && {
    NumberValues();
    PairResults();
    for (const Instruction* inst : instructions()) AssignSlots(*inst);
    BindResults();
    ReuseOperands();
    Place();
    return std::move(plan_);
  }

 private:
  struct Value {
    int64_t bytes;
    int64_t last_use;
    int slot = -1;
    bool is_ignored = false;  // By a loop that starts from it.
  };

  const std::vector<Instruction*>& instructions() const { return computation_.instructions(); }
  const std::vector<int>& ValuesOf(const Instruction* inst) { return leaves_[inst->position()]; }
  int SlotOf(const Instruction* array) { return values_[ValuesOf(array)[0]].slot; }
  Slot& slot(int number) { return plan_.slots[number]; }
  const Plan& BodyPlan(const Instruction& loop) {
    return all_.Of(*loop.Get(attr::kBody), Plan::kLoopBody);
  }

  int NewSlot(Slot slot) {
    plan_.slots.push_back(slot);
    return static_cast<int>(plan_.slots.size()) - 1;
  }

  // Finds which leaves are the same array, and when each is last used.
  void NumberValues() {
    for (const Instruction* inst : instructions()) {
      std::vector<int>& leaves = leaves_.emplace_back();
      if (inst->Is(Opcode::kGetTupleElement)) {
        leaves = LeavesOfElement(*inst, ValuesOf(inst->operand(0)));
        continue;
      }
      const bool renames = IsView(*inst) || inst->Is(Opcode::kTuple);
      if (inst->Is(Opcode::kWhile)) filled_[inst] = FilledByLoop(*inst);
      for (const Instruction* operand : inst->operands()) {
        size_t leaf = 0;
        for (int value : ValuesOf(operand)) {
          if (renames) {
            leaves.push_back(value);
          } else if (inst->Is(Opcode::kWhile) && filled_[inst][leaf++]) {
            values_[value].is_ignored = true;
          } else {
            values_[value].last_use = inst->position();
          }
        }
      }
      if (renames) continue;
      for (const Shape& shape : inst->shape().Leaves()) {
        if (inst->Is(Opcode::kWhile) && BodyPlan(*inst).state[leaves.size()] == Plan::kUnchanged) {
          leaves.push_back(ValuesOf(inst->operand(0))[leaves.size()]);
        } else {
          leaves.push_back(static_cast<int>(values_.size()));
          values_.push_back({shape.byte_size(), inst->position()});
        }
      }
    }
    for (int value : ValuesOf(computation_.root())) values_[value].last_use = end_;
    for (const Instruction* parameter : computation_.Parameters()) {
      first_leaf_.push_back(std::ssize(plan_.slots));
      for (int number : ValuesOf(parameter)) {
        Value& value = values_[number];
        value.slot = NewSlot(
            {Slot::kParameter, value.bytes, std::ssize(plan_.slots), parameter, 0, value.last_use});
      }
    }
  }

  // Finds the parameter that each result may share memory with. Only those may be overwritten.
  void PairResults() {
    plan_.partners.resize(ValuesOf(computation_.root()).size(), -1);
    if (role_ == Plan::kLoopBody) std::iota(plan_.partners.begin(), plan_.partners.end(), 0);
    if (role_ == Plan::kEntry) {
      const std::vector<Instruction*> parameters = computation_.Parameters();
      for (const InputOutputAlias& alias : computation_.parent()->header.aliases) {
        const int64_t result = LeafNumber(computation_.root()->shape(), alias.output_index);
        const int64_t parameter =
            first_leaf_[alias.parameter] +
            LeafNumber(parameters[alias.parameter]->shape(), alias.parameter_index);
        plan_.partners[result] = static_cast<int>(parameter);
      }
    }
    writable_.assign(plan_.slots.size(), false);
    overwritten_.assign(plan_.slots.size(), false);
    for (int parameter : plan_.partners) {
      if (parameter >= 0) writable_[parameter] = true;
    }
  }

  // The value that some branch passes on as a leaf, if each has it at most once and no earlier leaf
  // has taken it. Otherwise -1. A small one is better copied, so that it can stay in registers.
  int PassedValue(const Instruction& conditional, size_t leaf) {
    const std::vector<Computation*> branches = conditional.Branches();
    for (size_t i = 0; i < branches.size(); ++i) {
      const int origin = all_.OriginsOf(*branches[i])[leaf];
      if (origin < 0) continue;
      const int value = ValuesOf(conditional.operand(i + 1))[origin];
      auto has_it_twice = [&](auto* x) { return std::ranges::count(ValuesOf(x), value) > 1; };
      if (values_[value].bytes > kMaxStackSlot &&
          values_[value].last_use == conditional.position() &&
          !Contains(plan_.steps[conditional.position()].leaves, values_[value].slot) &&
          std::ranges::none_of(conditional.operands(), has_it_twice)) {
        return value;
      }
    }
    return -1;
  }

  // The values that the instruction's leaves start as, or -1, and whether nothing else that it
  // does can see the overwriting.
  std::pair<int, bool> StartingValue(const Instruction& inst, size_t leaf) {
    if (inst.Is(Opcode::kWhile)) {
      if (filled_[&inst][leaf]) return {-1, false};
      const std::vector<int>& initial = ValuesOf(inst.operand(0));
      return {initial[leaf], std::ranges::count(initial, initial[leaf]) == 1};
    }
    if (inst.Is(Opcode::kConditional)) return {PassedValue(inst, leaf), true};
    const Instruction* overwritten = OverwrittenOperand(inst, leaf);
    if (overwritten == nullptr) return {-1, false};
    const int value = ValuesOf(overwritten)[0];
    return {value,
            HidesOverwriting(inst, [&](const Instruction* x) { return ValuesOf(x)[0] == value; })};
  }

  void AssignSlots(const Instruction& inst) {
    const int64_t now = inst.position();
    Plan::Step& step = plan_.steps[now];
    const std::vector<int>& leaves = ValuesOf(&inst);
    if (inst.Is(Opcode::kWhile)) step.spares.assign(leaves.size(), -1);
    step.is_needless = IsKernel(inst) && leaves.size() == 1 && values_[leaves[0]].is_ignored &&
                       values_[leaves[0]].last_use == now && OverwrittenOperand(inst, 0) == nullptr;
    if (step.is_needless) values_[leaves[0]].bytes = 0;
    for (size_t leaf = 0; leaf < leaves.size(); ++leaf) {
      Value& value = values_[leaves[leaf]];
      if (value.slot < 0) {
        const auto [start, unseen] = StartingValue(inst, leaf);
        const int old = start < 0 ? -1 : values_[start].slot;
        const bool is_parameter = old >= 0 && slot(old).kind == Slot::kParameter;
        if (unseen && values_[start].last_use == now &&
            (is_parameter ? writable_[old] : slot(old).kind == Slot::kArena)) {
          value.slot = old;
          slot(old).last = value.last_use;
          if (is_parameter) overwritten_[old] = true;
        } else {
          const Slot::Kind kind = inst.Is(Opcode::kConstant) ? Slot::kConstant : Slot::kArena;
          value.slot = NewSlot({kind, value.bytes, 0, &inst, now, value.last_use});
          if (old >= 0 && !inst.Is(Opcode::kConditional)) step.copies.push_back({old, value.slot});
        }
        if (inst.Is(Opcode::kWhile)) {
          loop_state_.insert(value.slot);
          if (BodyPlan(inst).state[leaf] == Plan::kAlternating) {
            step.spares[leaf] = NewSlot({Slot::kArena, value.bytes, 0, &inst, now, now});
          }
        }
      }
      step.leaves.push_back(value.slot);
    }
    if (inst.Is(Opcode::kWhile)) {
      step.callees = {&all_.Of(*inst.Get(attr::kCondition), Plan::kCallee), &BodyPlan(inst)};
    } else if (inst.Is(Opcode::kConditional)) {
      for (const Computation* branch : inst.Branches()) {
        std::vector<int> slots;
        for (int value : ValuesOf(inst.operand(std::ssize(step.callees) + 1)))
          slots.push_back(values_[value].slot);
        std::vector<int> partners;
        for (int result : step.leaves) partners.push_back(static_cast<int>(IndexOf(slots, result)));
        step.callees.push_back(&all_.Of(*branch, Plan::kCallee, std::move(partners)));
      }
    } else {
      return;
    }
    int64_t bytes = 0;
    for (const Plan* callee : step.callees) bytes = std::max(bytes, callee->arena_bytes);
    step.nested_arena = NewSlot({Slot::kArena, bytes, 0, &inst, now, now});
  }

  // Whether `fresh` can have the memory of `old`.
  bool CanFollow(int old, int fresh) {
    if (slot(old).last != slot(fresh).first) return slot(old).last < slot(fresh).first;
    const Instruction& inst = *instructions()[slot(fresh).first];
    if (!IsKernel(inst) || slot(old).bytes != slot(fresh).bytes) return false;
    if (safe_reads_.first != &inst) safe_reads_ = {&inst, ReadsBeforeWriting(inst)};
    const int64_t leaf = IndexOf(plan_.steps[inst.position()].leaves, fresh);
    bool is_read = false;
    for (int64_t i = 0; i < inst.operand_count(); ++i) {
      if (!inst.operand(i)->shape().is_array() || SlotOf(inst.operand(i)) != old) continue;
      if (leaf < 0 || !safe_reads_.second[leaf][i]) return false;
      is_read = true;
    }
    return is_read;
  }

  void BindResults() {
    const std::vector<int>& results = ValuesOf(computation_.root());
    plan_.state.assign(results.size(), Plan::kInPlace);
    std::vector<SlotCopy> copies_back;
    for (size_t i = 0; i < results.size(); ++i) {
      const int from = values_[results[i]].slot;
      const int partner = plan_.partners[i];
      const int64_t bytes = slot(from).bytes;
      const int result =
          NewSlot({Slot::kResult, bytes, static_cast<int64_t>(i), nullptr, end_, end_});
      if (role_ == Plan::kEntry && partner >= 0 && (overwritten_[partner] || from == partner)) {
        // A donated argument need not be its result, so it moves there before it is written to.
        plan_.first_copies.push_back({NewSlot(slot(partner)), result});
        slot(partner).kind = Slot::kResult;
        slot(partner).place = slot(result).place;
      }
      if (from == partner) {
        if (!overwritten_[partner]) plan_.state[i] = Plan::kUnchanged;
        continue;
      }
      const bool is_small = bytes <= kMaxStackSlot;
      const bool is_free = slot(from).kind == Slot::kArena &&
                           !(role_ == Plan::kEntry && is_small && loop_state_.contains(from));
      const bool follows = partner < 0 || (is_free && CanFollow(partner, from));
      const bool alternates = !follows && role_ == Plan::kLoopBody && !is_small;
      if (alternates) plan_.state[i] = Plan::kAlternating;
      if (is_free && (follows || alternates)) {
        slot(from).kind = Slot::kResult;
        slot(from).place = slot(result).place;
        if (follows && partner >= 0) shares_with_[from] = partner;
      } else if (partner < 0 || alternates) {
        plan_.last_copies.push_back({from, result});
      } else if (from < std::ssize(writable_) && writable_[from]) {
        // Parameters may be changing places, so each is saved before any is overwritten.
        const int saved = NewSlot({Slot::kArena, bytes, 0, computation_.root(), end_, end_});
        plan_.last_copies.push_back({from, saved});
        copies_back.push_back({saved, result});
      } else {
        copies_back.push_back({from, result});
      }
    }
    plan_.last_copies.insert(plan_.last_copies.end(), copies_back.begin(), copies_back.end());
  }

  // Lets a kernel write over an operand that dies in it, which halves its cache footprint.
  void ReuseOperands() {
    merged_into_.resize(plan_.slots.size());
    std::iota(merged_into_.begin(), merged_into_.end(), 0);
    for (int64_t now = end_ - 1; now >= 0; --now) {
      const Instruction& inst = *instructions()[now];
      if (!IsKernel(inst)) continue;
      for (int fresh : plan_.steps[now].leaves) {
        if (slot(fresh).source != &inst || slot(fresh).bytes <= kMaxStackSlot) continue;
        const int whole = merged_into_[fresh];
        for (const Instruction* operand : inst.operands()) {
          if (!operand->shape().is_array()) continue;
          const int old = SlotOf(operand);
          if (slot(old).kind != Slot::kArena || slot(old).last != now || merged_into_[old] != old ||
              !CanFollow(old, fresh)) {
            continue;
          }
          auto shared = shares_with_.find(whole);
          if (shared != shares_with_.end() && !CanFollow(shared->second, old)) continue;
          merged_into_[old] = whole;
          break;
        }
      }
    }
  }

  void Place() {
    std::vector<ArenaBlock> blocks(plan_.slots.size());
    std::vector<bool> is_nested(plan_.slots.size());
    for (const Plan::Step& step : plan_.steps) {
      if (step.nested_arena >= 0) is_nested[step.nested_arena] = true;
    }
    for (size_t i = 0; i < blocks.size(); ++i) {
      Slot& s = plan_.slots[i];
      if (s.kind != Slot::kArena || merged_into_[i] != i) continue;
      if (s.bytes <= all_.stack_limits_.array_bytes && !is_nested[i] &&
          all_.stack_bytes_ < all_.stack_limits_.total_bytes) {
        s.kind = Slot::kStack;
        all_.stack_bytes_ += RoundUp(s.bytes, 16);
      } else {
        blocks[i] = {s.bytes, s.first, s.last};
      }
    }
    for (size_t i = 0; i < blocks.size(); ++i) {
      ArenaBlock& whole = blocks[merged_into_[i]];
      whole.first = std::min(whole.first, plan_.slots[i].first);
    }
    plan_.arena_bytes = PackArena(blocks);
    for (size_t i = 0; i < blocks.size(); ++i) {
      Slot& s = plan_.slots[i];
      if (s.kind != Slot::kArena) continue;
      const Slot& whole = slot(merged_into_[i]);
      s.place = whole.kind == Slot::kArena ? blocks[merged_into_[i]].offset : whole.place;
      s.kind = whole.kind;
    }
  }

  BufferPlan& all_;
  const Computation& computation_;
  Plan::Role role_;
  int64_t end_;
  Plan plan_;
  std::vector<Value> values_;
  std::vector<std::vector<int>> leaves_;  // The values of each instruction.
  std::vector<int64_t> first_leaf_;       // Of each parameter. Their slots come first, in order.
  std::vector<bool> writable_;
  std::vector<bool> overwritten_;
  absl::flat_hash_set<int> loop_state_;
  absl::flat_hash_map<int, int> shares_with_;  // For a result in its partner's memory, the partner.
  std::vector<int> merged_into_;
  std::pair<const Instruction*, std::vector<std::vector<bool>>> safe_reads_;
  absl::flat_hash_map<const Instruction*, std::vector<bool>> filled_;  // By loop.
};

BufferPlan::BufferPlan(const Module& module, StackLimits stack)
    : stack_limits_(stack), entry_(&Of(*module.entry(), Plan::kEntry)) {}

const ComputationPlan& BufferPlan::Of(const Computation& computation, Plan::Role role,
                                      std::vector<int> partners) {
  const auto key = std::tuple(computation.name(), role, partners);
  if (auto found = plans_.find(key); found != plans_.end()) return found->second;
  Plan plan = Planner(*this, computation, role, std::move(partners)).Run();
  return plans_[key] = std::move(plan);
}

const std::vector<int>& BufferPlan::OriginsOf(const Computation& branch) {
  if (auto found = origins_.find(&branch); found != origins_.end()) return found->second;
  std::vector<std::vector<int>> origins;
  auto of = [&](const Instruction* inst) -> const std::vector<int>& {
    return origins[inst->position()];
  };
  for (const Instruction* inst : branch.instructions()) {
    std::vector<int> leaves;
    if (inst->Is(Opcode::kGetTupleElement)) {
      leaves = LeavesOfElement(*inst, of(inst->operand(0)));
    } else if (IsView(*inst) || inst->Is(Opcode::kTuple) || inst->Is(Opcode::kWhile)) {
      for (const Instruction* operand : inst->operands())
        std::ranges::copy(of(operand), std::back_inserter(leaves));
    }
    leaves.resize(inst->shape().leaf_count(), -1);
    if (inst->Is(Opcode::kParameter)) std::iota(leaves.begin(), leaves.end(), 0);
    for (size_t leaf = 0; leaf < leaves.size(); ++leaf) {
      if (const Instruction* old = OverwrittenOperand(*inst, leaf)) leaves[leaf] = of(old)[0];
    }
    for (int64_t i = 1; inst->Is(Opcode::kConditional) && i < inst->operand_count(); ++i) {
      const std::vector<int>& inner = OriginsOf(*inst->Branches()[i - 1]);
      for (size_t leaf = 0; leaf < leaves.size(); ++leaf) {
        if (leaves[leaf] < 0 && inner[leaf] >= 0) leaves[leaf] = of(inst->operand(i))[inner[leaf]];
      }
    }
    origins.push_back(std::move(leaves));
  }
  return origins_[&branch] = of(branch.root());
}

std::string BufferPlan::ToString() const {
  std::string text;
  for (const auto& [key, plan] : plans_) {
    text += Format("computation {}: arena of {} bytes\n", std::get<0>(key), plan.arena_bytes);
    auto describe = [](const Slot& slot) {
      constexpr const char* kPlaces[] = {"parameter", "result", "constant", "offset", "stack"};
      const bool has_place = slot.kind != Slot::kConstant && slot.kind != Slot::kStack;
      return Format("{}: {} bytes, {}{}, live from {} to {}\n", slot.source->name(), slot.bytes,
                    kPlaces[slot.kind], has_place ? Format(" {}", slot.place) : "", slot.first,
                    slot.last);
    };
    std::vector<int64_t> live(plan.steps.size() + 2);
    for (const Slot& slot : plan.slots) {
      if (slot.source == nullptr || slot.bytes == 0) continue;
      text += "  " + describe(slot);
      if (slot.kind != Slot::kArena) continue;
      live[slot.first] += slot.bytes;
      live[slot.last + 1] -= slot.bytes;
    }
    std::partial_sum(live.begin(), live.end(), live.begin());
    const int64_t peak = std::ranges::max_element(live) - live.begin();
    text += Format("  live at the peak, step {}:\n", peak);
    for (const Slot& slot : plan.slots) {
      if (slot.kind == Slot::kArena && slot.bytes > 0 && slot.first <= peak && peak <= slot.last) {
        text += "    " + describe(slot);
      }
    }
  }
  return text;
}

}  // namespace hlocc
