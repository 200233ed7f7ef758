// Reductions of one large array, such as the sums of x and of x * x over a batch, each read it from
// memory unless something uses them together. This pass makes them one reduction with several
// results, which stands where the first did. What the others reduce moves up with them, so it must
// be cheap arithmetic on arrays that are there by then.

#include <algorithm>

#include "lib/analysis/index_map.h"
#include "lib/analysis/reducer.h"
#include "lib/ir/rewrite.h"
#include "passes/planning/sequential.h"
#include "targets/gpu/passes/gpu_passes.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = gpu_tuning;
using Set = absl::flat_hash_set<const Instruction*>;

// The sums of many rows share a tile fusion with their users instead.
bool MayMerge(const Instruction& inst) {
  if (!inst.Is(Opcode::kReduce) || inst.operand_count() != 2 ||
      inst.operand(0)->shape().element_count() < t::kMinElementsToMerge ||
      !SimpleReducerOps(*inst.Get(attr::kToApply))) {
    return false;
  }
  const Dims& dims = inst.Get(attr::kDimensions);
  return !dims.empty() && (inst.rank() == 0 || std::ranges::min(dims) < inst.rank());
}

// The arrays of its own size that `x` is computed from, as far back as one kernel would go.
Set Sources(const Instruction* x) {
  Set sources = {x};
  std::vector<const Instruction*> pending = {x};
  for (size_t i = 0; i < pending.size() && i < t::kMaxMovedToMerge; ++i) {
    if (!pending[i]->IsElementwise()) continue;
    for (const Instruction* operand : pending[i]->operands()) {
      if (operand->Is(Opcode::kBroadcast) || operand->rank() == 0) continue;
      if (sources.insert(operand).second) pending.push_back(operand);
    }
  }
  return sources;
}

// Adds what `inst` needs from `position` on to `moved`. Fails if that cannot move.
bool CollectOperands(const Instruction& inst, int64_t position, Operands& moved) {
  return std::ranges::all_of(inst.operands(), [&](Instruction* operand) {
    if (operand->position() < position || Contains(moved, operand)) return true;
    const bool is_cheap = operand->IsElementwise() || operand->Is(Opcode::kBroadcast) ||
                          operand->Is(Opcode::kReshape) || operand->Is(Opcode::kConstant) ||
                          operand->Is(Opcode::kParameter) || operand->Is(Opcode::kGetTupleElement);
    if (!is_cheap || moved.size() >= t::kMaxMovedToMerge) return false;
    moved.push_back(operand);
    return CollectOperands(*operand, position, moved);
  });
}

struct Group {
  Operands reductions;
  Set sources;
  Operands moved;

  bool Take(Instruction* reduce, const Set& own) {
    const Instruction& first = *reductions[0];
    if (reductions.size() >= t::kMaxMergedReductions ||
        first.operand(0)->dims() != reduce->operand(0)->dims() ||
        first.Get(attr::kDimensions) != reduce->Get(attr::kDimensions) ||
        std::ranges::none_of(own, [&](const Instruction* x) { return sources.contains(x); })) {
      return false;
    }
    Operands all = moved;
    if (!CollectOperands(*reduce, first.position(), all)) return false;
    moved = std::move(all);
    reductions.push_back(reduce);
    return true;
  }
};

Instruction* BuildMerged(Builder& b, const Operands& reductions) {
  const int64_t count = std::ssize(reductions);
  Builder inside(b.module()->AddComputation("merged_reducer"), b.origin());
  Operands operands(2 * count), results;
  for (int64_t i = 0; i < count; ++i) {
    operands[i] = reductions[i]->operand(0);
    operands[count + i] = reductions[i]->operand(1);
    const Shape scalar(reductions[i]->type());
    const Operands pair = {inside.Parameter(i, scalar), inside.Parameter(count + i, scalar)};
    results.push_back(inside.Inline(*reductions[i]->Get(attr::kToApply), pair));
  }
  inside.computation()->set_root(inside.Tuple(results));
  return b.Op(Opcode::kReduce, operands,
              {attr::kDimensions(reductions[0]->Get(attr::kDimensions)),
               attr::kToApply(inside.computation())});
}

bool MergeIn(Computation& computation) {
  std::vector<Group> groups;
  for (Instruction* inst : computation.instructions()) {
    if (!MayMerge(*inst)) continue;
    Set sources = Sources(inst->operand(0));
    if (std::none_of(groups.rbegin(), groups.rend(),
                     [&](Group& g) { return g.Take(inst, sources); }))
      groups.push_back({{inst}, std::move(sources)});
  }
  std::erase_if(groups, [](const Group& group) { return group.reductions.size() == 1; });
  if (groups.empty()) return false;

  absl::flat_hash_map<const Instruction*, const Group*> starting_at;
  for (Group& group : groups) {
    std::ranges::sort(group.moved, {}, &Instruction::position);
    starting_at[group.reductions[0]] = &group;
  }
  Set placed;
  auto place = [&](Instruction* inst) {
    if (placed.insert(inst).second) computation.Append(inst);
  };
  absl::flat_hash_map<const Instruction*, Instruction*> replacements;
  for (Instruction* inst : computation.TakeInstructions()) {
    if (auto found = starting_at.find(inst); found != starting_at.end()) {
      const Group& group = *found->second;
      std::ranges::for_each(group.moved, place);
      Builder b(&computation, inst);
      Instruction* merged = BuildMerged(b, group.reductions);
      for (int64_t i = 0; i < std::ssize(group.reductions); ++i)
        replacements[group.reductions[i]] = b.Element(merged, i);
    }
    place(inst);
  }
  auto replace = [&](Instruction* used) {
    auto found = replacements.find(used);
    return found == replacements.end() ? used : found->second;
  };
  for (Instruction* inst : computation.instructions()) {
    for (Instruction*& operand : inst->mutable_operands()) operand = replace(operand);
  }
  computation.set_root(replace(computation.root()));
  return true;
}

}  // namespace

absl::StatusOr<bool> MergeReductions(Module& module) {
  bool changed = false;
  for (Computation* computation : SequentialComputations(module)) changed |= MergeIn(*computation);
  if (changed) RemoveDeadCode(module);
  return changed;
}

}  // namespace hlocc
