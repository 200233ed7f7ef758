#include "passes/kernels/tile_fusion.h"

#include <algorithm>

#include "lib/ir/kernel_plan.h"
#include "passes/kernels/kernel_passes.h"
#include "passes/kernels/outline.h"
#include "passes/planning/sequential.h"

namespace hlocc {
namespace {

constexpr size_t kMaxMembers = 16;

using Member = TileRun::Member;

struct Run : TileRun {
  bool open = true;
};

int64_t SmallestFactor(int64_t n) {
  for (int64_t factor = 2; factor * factor <= n; ++factor) {
    if (n % factor == 0) return factor;
  }
  return n;
}

class TileFuser {
 public:
  TileFuser(Computation& computation, const TilingPolicy& policy)
      : computation_(computation), policy_(policy) {}

  bool Fuse() {
    for (Instruction* inst : computation_.instructions()) Visit(inst);
    const Users users(computation_);
    std::vector<FusionGroup> groups;
    for (size_t id = 0; id < runs_.size(); ++id) {
      if (runs_[id].members.size() > 1) groups.push_back(MakeGroup(id, users));
    }
    OutlineFusions(computation_, groups);
    return !groups.empty();
  }

 private:
  int64_t RunOf(const Instruction* inst) const {
    auto found = run_of_.find(Producer(inst));
    return found == run_of_.end() ? -1 : found->second;
  }

  void Visit(Instruction* inst) {
    if (inst->Is(Opcode::kGetTupleElement) && RunOf(inst) >= 0) return;
    int64_t latest = -1;
    int64_t bytes = inst->shape().byte_size();
    for (const Instruction* operand : inst->operands()) {
      const int64_t id = RunOf(operand);
      if (id >= first_open_ && runs_[id].open) latest = std::max(latest, id);
      bytes = std::max(bytes, operand->shape().byte_size());
    }
    const bool may_tile = latest >= 0 || bytes >= policy_.min_bytes;
    std::optional<TileMap> map = may_tile ? MapTiles(*inst) : std::nullopt;
    const bool joined = map && latest >= 0 && Join(latest, inst, *map);
    // A run stands where its last member does, so it ends at the first outside use.
    for (const Instruction* operand : inst->operands()) {
      const int64_t id = RunOf(operand);
      if (id >= 0 && !(joined && id == latest)) runs_[id].open = false;
    }
    if (map && !joined) Start(inst, *std::move(map));
    // Moving a member past something that works in place could force a copy.
    const bool in_place = inst->HasTrait(kControlFlow) ||
                          (IsKernel(*inst) && OverwrittenOperands(Kernel(*inst).root()) > 0);
    if (in_place) first_open_ = std::ssize(runs_);
  }

  void Start(Instruction* inst, TileMap map) {
    Dims dims;
    for (int64_t dim = 0; dim < std::ssize(map.sizes); ++dim) {
      if (map.outputs[dim] != kNoDimension) dims.push_back(dim);
    }
    run_of_[inst] = std::ssize(runs_);
    runs_.push_back({{.members = {{inst, std::move(map), dims}}}});
  }

  bool Join(int64_t id, Instruction* inst, const TileMap& map) {
    if (runs_[id].members.size() >= kMaxMembers) return false;
    Run run = runs_[id];
    Dims dims;
    for (size_t loop = 0; loop < run.loops();) {
      auto follows = [&](int64_t dim) {
        for (int64_t i = 0; i < inst->operand_count(); ++i) {
          if (RunOf(inst->operand(i)) != id) continue;
          const Member& from =
              *std::ranges::find(run.members, Producer(inst->operand(i)), &Member::inst);
          if (map.operands[i][dim] != from.map.outputs[from.dims[loop]]) return false;
        }
        return map.outputs[dim] != kNoDimension;
      };
      const Dims all = Iota(std::ssize(map.sizes));
      if (auto found = std::ranges::find_if(all, follows); found != all.end()) {
        dims.push_back(*found);
        ++loop;
      } else {
        run.DropLoop(loop);
      }
    }
    run.members.push_back({inst, map, dims});
    run.tiles.assign(run.loops(), 1);
    if (dims.empty() || !policy_.choose_tiles(runs_[id], run)) return false;
    runs_[id] = std::move(run);
    run_of_[inst] = id;
    return true;
  }

  FusionGroup MakeGroup(int64_t id, const Users& users) {
    Run& run = runs_[id];
    for (int64_t loop = std::ssize(run.tiles) - 1; loop >= 0; --loop) {
      if (run.tiles[loop] > 1 || run.loops() == 1) continue;
      run.DropLoop(loop);
      run.tiles.erase(run.tiles.begin() + loop);
    }
    FusionGroup group{.kind = FusionKind::kCustom, .plan = {.tiles = run.tiles}};
    auto add = [&](Instruction* array) {
      group.members.push_back(array);
      const bool escapes =
          array == computation_.root() ||
          std::ranges::any_of(users.Of(array), [&](auto* user) { return RunOf(user) != id; });
      if (escapes) group.outputs.push_back(array);
    };
    for (const Member& member : run.members) {
      SetPlan(*member.inst, {.tiled_dims = member.dims});
      add(member.inst);
      if (!member.inst->shape().is_tuple()) continue;
      for (Instruction* user : users.Of(member.inst)) {
        if (user->Is(Opcode::kGetTupleElement)) add(user);
      }
    }
    std::ranges::sort(group.members, {}, &Instruction::position);
    return group;
  }

  Computation& computation_;
  const TilingPolicy& policy_;
  std::vector<Run> runs_;
  int64_t first_open_ = 0;
  absl::flat_hash_map<const Instruction*, int64_t> run_of_;
};

// Makes the elements of each kernel's tuple follow it at once, and be its only users.
Instruction* ExposeElements(Builder& b, Instruction* inst) {
  if (inst->Is(Opcode::kGetTupleElement) && inst->operand(0)->Is(Opcode::kTuple)) {
    return inst->operand(0)->operand(inst->Get(attr::kIndex));
  }
  if (!IsKernel(*inst) || !inst->shape().is_tuple() || !MapTiles(*inst)) return nullptr;
  Instruction* kernel = b.Clone(*inst, inst->operands());
  Operands elements;
  for (int64_t i = 0; i < inst->shape().leaf_count(); ++i) elements.push_back(b.Element(kernel, i));
  return b.Tuple(elements);
}

}  // namespace

void TileRun::Member::ForEachArray(absl::FunctionRef<void(const Shape&, const Dims&)> visit) const {
  for (const Shape& shape : inst->shape().Leaves()) visit(shape, Pick(map.outputs, dims));
  for (int64_t i = 0; i < inst->operand_count(); ++i) {
    const Shape& shape = inst->operand(i)->shape();
    // A kernel with no fold reads only a slice of an array that is larger than its result.
    if (!map.has_fold && shape.element_count() > Product(map.sizes)) continue;
    visit(shape, Pick(map.operands[i], dims));
  }
}

void TileRun::DropLoop(size_t loop) {
  for (Member& member : members) member.dims.erase(member.dims.begin() + loop);
}

Dims TileRun::TileSizes(Dims sizes, const Dims& cut) const {
  for (size_t loop = 0; loop < cut.size(); ++loop) {
    if (cut[loop] != kNoDimension) sizes[cut[loop]] /= tiles[loop];
  }
  return sizes;
}

int64_t TileRun::TileBytes(const Shape& shape, const Dims& cut) const {
  return Product(TileSizes(shape.dims(), cut)) * ByteWidth(shape.type());
}

bool TileRun::Refine(size_t loop) {
  const int64_t rows = LoopSize(loop) / tiles[loop];
  tiles[loop] *= SmallestFactor(rows);
  return rows > 1;
}

absl::StatusOr<bool> FuseTiles(Module& module, const TilingPolicy& policy) {
  HLOCC_ASSIGN_OR_RETURN(bool changed, LegalizeFusions(module));  // Only kernels have index maps.
  HLOCC_ASSIGN_OR_RETURN(const bool exposed, RewriteSequential(module, ExposeElements));
  changed |= exposed;
  if (changed) RemoveDeadCode(module);
  for (Computation* computation : SequentialComputations(module)) {
    changed |= TileFuser(*computation, policy).Fuse();
  }
  if (changed) RemoveDeadCode(module);
  return changed;
}

}  // namespace hlocc
