#include "passes/kernels/tile_fusion.h"

#include <algorithm>

#include "lib/ir/kernel_plan.h"
#include "passes/kernels/kernel_passes.h"
#include "passes/kernels/outline.h"
#include "passes/planning/sequential.h"

namespace hlocc {
namespace {

constexpr size_t kMaxMembers = 20;
// The tiles of a loop may cover this part more than it has, by overlapping or by leaving some of a
// power of two of cores idle.
constexpr int64_t kTileSlack = 16;

constexpr int64_t kGrowthToLeaveRun = 4;

using Member = Tiling::Member;

struct Run {
  Tiling tiling;
  bool open = true;
};

// The length of about twice as many tiles, in whole vectors if that wastes little.
int64_t ShorterTile(int64_t extent, int64_t length) {
  const int64_t most = extent + extent / kTileSlack;
  for (int64_t count = 2; count < extent; count *= 2) {
    const int64_t even = CeilDiv(extent, count);
    for (int64_t grain : {16, 8, 1}) {
      const int64_t shorter = RoundUp(even, grain);
      const int64_t tiles = grain > 1 ? count : CeilDiv(extent, shorter);
      if (3 * shorter <= 2 * length && tiles * shorter <= most) return shorter;
    }
  }
  return 1;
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
      if (runs_[id].tiling.members().size() > 1) groups.push_back(MakeGroup(id, users));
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
    Dims feeding;
    int64_t bytes = inst->shape().byte_size();
    for (const Instruction* operand : inst->operands()) {
      const int64_t id = RunOf(operand);
      if (id >= first_open_ && runs_[id].open && !Contains(feeding, id)) feeding.push_back(id);
      bytes = std::max(bytes, operand->shape().byte_size());
    }
    std::ranges::sort(feeding);
    const bool may_tile = !feeding.empty() || bytes >= policy_.min_bytes;
    std::optional<TileMap> map = may_tile ? MapTiles(*inst) : std::nullopt;
    bool joined = map && !feeding.empty() && Join(feeding, {inst, *map});
    if (map && !joined && feeding.size() > 1) joined = Join({feeding.back()}, {inst, *map});
    if (map && !joined && !feeding.empty()) joined = TakeProducer(feeding.back(), {inst, *map});
    // A run stands where its last member does, so it ends at the first outside use.
    for (const Instruction* operand : inst->operands()) {
      const int64_t id = RunOf(operand);
      if (id >= 0 && id != RunOf(inst)) runs_[id].open = false;
    }
    if (map && !joined) {
      run_of_[inst] = std::ssize(runs_);
      runs_.push_back({Tiling({{inst, *std::move(map)}})});
    }
    // Moving a member past something that works in place could force a copy.
    const bool in_place = inst->HasTrait(kControlFlow) ||
                          (IsKernel(*inst) && OverwrittenOperands(Kernel(*inst).root()) > 0);
    if (in_place) first_open_ = std::ssize(runs_);
  }

  // Makes one run of these and `last`, in the place of the latest.
  bool Join(const Dims& ids, const Member& last) {
    std::vector<Member> members = {last};
    int64_t bytes_before = 0;
    for (int64_t id : ids) {
      const Tiling& before = runs_[id].tiling;
      members.insert(members.end(), before.members().begin(), before.members().end());
      if (before.loops() > 0) bytes_before = std::max(bytes_before, LargestTile(before));
    }
    if (members.size() > kMaxMembers) return false;
    // An array that is read beside its update would have to be copied.
    const Instruction* updated = UpdatedOperand(*last.inst);
    auto reads_it = [&](const Member& member) {
      return Contains(member.inst->operands(), updated);
    };
    if (std::ranges::count_if(members, reads_it) > 1) return false;
    std::ranges::sort(members, {}, [](const Member& member) { return member.inst->position(); });
    Tiling plain(std::move(members));
    std::vector<Dims> carried;
    for (int64_t dim = 0; dim < std::ssize(plain.members()[0].map.sizes); ++dim) {
      const std::optional<Dims> dims = plain.Follow(dim);
      if (!dims || !plain.AddLoop(*dims) || !plain.IsCarried()) continue;
      plain.DropLoop(plain.loops() - 1);
      if (policy_.may_carry) carried.push_back(*dims);
    }
    for (size_t attempt = 0; attempt <= carried.size(); ++attempt) {
      Tiling tiling = plain;
      if (attempt > 0 && !tiling.AddLoop(carried[attempt - 1])) continue;
      if (tiling.loops() == 0 || !policy_.choose_tiles(tiling, bytes_before) ||
          !tiling.KeepsSumsAccurate())
        continue;
      for (const Member& member : tiling.members()) run_of_[member.inst] = ids.back();
      for (int64_t id : ids) runs_[id].tiling = Tiling({});
      runs_[ids.back()].tiling = std::move(tiling);
      return true;
    }
    return false;
  }

  // A run may have tied one of its kernels to tiles that suit only small arrays, as those that make
  // the operands of a product do. If what that writes is far larger, it is better off with its
  // reader.
  bool TakeProducer(int64_t id, const Member& reader) {
    std::vector<Member> before = runs_[id].tiling.members();
    const auto largest = std::ranges::max_element(before, {}, [&](const Member& member) {
      auto gives = [&](const Instruction* operand) { return Producer(operand) == member.inst; };
      return std::ranges::any_of(reader.inst->operands(), gives) ? member.inst->shape().byte_size()
                                                                 : -1;
    });
    const Member producer = std::move(*largest);
    before.erase(largest);
    auto reads_producer = [&](const Member& member) {
      return std::ranges::any_of(member.inst->operands(),
                                 [&](auto* operand) { return Producer(operand) == producer.inst; });
    };
    auto is_in_run = [&](const Instruction* operand) {
      return RunOf(operand) == id && Producer(operand) != producer.inst;
    };
    auto is_large = [&](const Instruction* operand) {
      return is_in_run(operand) &&
             operand->shape().byte_size() > producer.inst->shape().byte_size() / kGrowthToLeaveRun;
    };
    if (before.empty() || std::ranges::any_of(producer.inst->operands(), is_large) ||
        std::ranges::any_of(reader.inst->operands(), is_large) ||
        std::ranges::any_of(before, reads_producer)) {
      return false;
    }
    runs_.push_back({Tiling({producer})});
    if (!Join({std::ssize(runs_) - 1}, reader)) {
      runs_.pop_back();
      return false;
    }
    const Member last = before.back();
    before.pop_back();
    runs_[id] = {Tiling(before), /*open=*/false};
    if (before.empty() || !Join({id}, last)) runs_[id].tiling = Tiling({});
    return true;
  }

  FusionGroup MakeGroup(int64_t id, const Users& users) {
    Tiling& tiling = runs_[id].tiling;
    for (size_t loop = tiling.loops(); loop-- > 0;) {
      if (tiling.Counts()[loop] == 1 && tiling.loops() > 1) tiling.DropLoop(loop);
    }
    FusionGroup group{.kind = FusionKind::kCustom, .plan = {.tile = tiling.tile()}};
    auto add = [&](Instruction* array) {
      group.members.push_back(array);
      const bool escapes =
          array == computation_.root() ||
          std::ranges::any_of(users.Of(array), [&](auto* user) { return RunOf(user) != id; });
      if (escapes) group.outputs.push_back(array);
    };
    for (const Member& member : tiling.members()) {
      SetPlan(*member.inst, {.tiled_dims = member.cut.dims});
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

void ForEachArray(const Member& member, absl::FunctionRef<void(ElementType, const Cut&)> visit) {
  const Cut outputs = member.OfOutputs();
  for (const Shape& shape : member.inst->shape().Leaves()) visit(shape.type(), outputs);
  for (int64_t i = 0; i < member.inst->operand_count(); ++i) {
    const Shape& shape = member.inst->operand(i)->shape();
    // A kernel with no fold reads only a slice of an array that is much larger than its result.
    if (member.map.has_fold || shape.element_count() < 2 * Product(member.map.sizes))
      visit(shape.type(), member.OfOperand(i));
  }
}

int64_t LargestTile(const Tiling& tiling) {
  int64_t bytes = 0;
  for (const Member& member : tiling.members()) {
    ForEachArray(member, [&](ElementType type, const Cut& cut) {
      if (cut.IsCutByAll()) bytes = std::max(bytes, Product(cut.TileSizes()) * ByteWidth(type));
    });
  }
  return bytes;
}

void RefineTiles(Tiling& tiling, size_t loop, absl::FunctionRef<bool()> wants_more,
                 absl::FunctionRef<bool()> is_good) {
  while (tiling.tile()[loop] > 1 && wants_more()) {
    const int64_t before = tiling.tile()[loop];
    tiling.SetLength(loop, ShorterTile(tiling.extent(loop), before));
    if (!is_good()) return tiling.SetLength(loop, before);
  }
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
