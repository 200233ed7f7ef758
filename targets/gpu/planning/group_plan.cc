#include "targets/gpu/planning/group_plan.h"

#include <algorithm>
#include <cmath>

#include "passes/planning/sum_blocks.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = gpu_tuning;

constexpr int64_t kLineStep = 16;       // Of a whole side that lies along the depth.
constexpr int64_t kMaxBoxLines = 256;   // Of one bulk copy.
constexpr int64_t kMaxGroups = 2;       // That multiply.
constexpr int64_t kBarrierBytes = 256;  // Two of 8 bytes for each stage.
// Three groups start with 168 registers for each thread, which they may share out anew.
constexpr int64_t kEvenRegisters = 168;
constexpr int64_t kMaxSumsWithEvenRegisters = 64;
constexpr int64_t kRegistersForMatrices = 40;  // Whose runs lie at fixed distances.
constexpr int64_t kRegistersForRuns = 72;
constexpr int64_t kRegistersForTests = 16;  // Of padding, or for runs on their way.

class GroupPlanner {
 public:
  GroupPlanner(const Kernel& kernel, const ProductMatrices& matrices, const GpuDevice& device,
               Sides<ElementType> types)
      : matrices_(matrices), device_(device), epilogue_(EpilogueOf(kernel, matrices.product())) {
    base_.uses_mma = true;
    base_.operands = OperandsOf(kernel, matrices, types);
    base_.movers = kGroupThreads;
    base_.slab_depth = kSwizzleBytes / base_.element_bytes();
  }

  // Only elements of 16 bits can be transposed on their way to the tensor cores.
  bool TakesLayouts() const {
    return base_.element_bytes() == 2 ||
           std::ranges::all_of(base_.operands, &GpuProductPlan::Operand::along_depth);
  }

  std::optional<GroupPlan> Choose(double to_beat) {
    best_cycles_ = to_beat;
    for (const Dims& groups : {Dims{1, 1}, Dims{2, 1}, Dims{1, 2}}) {
      for (int64_t stepped : {kGroupRows, 2 * kGroupRows}) {
        for (int64_t whole : {16, 32, 48, 64, 96, 128, 160, 192, 224, 256}) {
          TryCopies({.groups = groups, .tile = {stepped, whole}});
          if (whole % kGroupRows != 0 || whole > stepped)
            TryCopies({.groups = groups, .tile = {whole, stepped}});
        }
      }
    }
    return best_;
  }

  absl::StatusOr<GroupProductPlan> Follow(const GroupPlan& given) const {
    GroupProductPlan plan = base_;
    if (const std::string_view fault = LayOut(given, plan); !fault.empty())
      return Error("{}", fault);
    if (plan.splits != given.splits)
      return Error("only {} of its 'splits' can have work", plan.splits);
    if (given.blocks > Items(plan))
      return Error("only {} of its 'blocks' can have work", Items(plan));
    if (given.stages > MostStages(plan))
      return Error("only {} of its 'stages' fit the shared memory", MostStages(plan));
    plan.is_persistent = plan.blocks < Items(plan);
    WorkspaceLayout workspace;
    if (const auto sums = PartialSums(matrices_, plan.splits))
      plan.partials = workspace.Reserve(sums->shape);
    if (!given.bulk.empty()) {
      plan.tensor_maps =
          workspace.Reserve(Shape(ElementType::kU8, {2 * plan.blocks + 1, kTensorMapBytes}));
    }
    plan.scratch_bytes = workspace.scratch_bytes;
    return plan;
  }

 private:
  // A tensor map's coordinates have 32 bits, and one of them counts units of the whole array.
  bool CanCopyInBulk(int side) const {
    return base_.operands[side].pitch && matrices_.depth() < INT32_MAX / 2 &&
           matrices_.extent(side) < INT32_MAX / 2 &&
           matrices_.Source(side).shape().byte_size() / kGpuVectorBytes < INT32_MAX;
  }

  int64_t Items(const GroupProductPlan& plan) const { return plan.Tiles(matrices_) * plan.splits; }

  static int64_t SlabBytes(const GroupProductPlan& plan) {
    return (plan.tile(0) + plan.tile(1)) * kSwizzleBytes;
  }

  int64_t MostStages(const GroupProductPlan& plan) const {
    const int64_t staged =
        plan.warps[0] * plan.warps[1] * kWarpRows * plan.staged_lines * ByteWidth(plan.staged_type);
    return (device_.shared_bytes - staged - kBarrierBytes) / SlabBytes(plan);
  }

  // Returns what is wrong with it, if anything.
  std::string_view LayOut(const GroupPlan& given, GroupProductPlan& plan) const {
    if (given.groups.size() != 2 || given.tile.size() != 2 || Product(given.groups) > kMaxGroups)
      return "'groups' and 'tile' have two sizes each, and there are at most 2 groups";
    // An instruction is the faster, the more lines of the whole side it takes.
    const bool steps_rows = given.tile[0] % kGroupRows == 0 &&
                            (given.tile[0] <= given.tile[1] || given.tile[1] % kGroupRows != 0);
    plan.stepped_side = steps_rows ? 0 : 1;
    for (int side : {0, 1}) {
      plan.warps[side] = given.groups[side] * plan.WarpsOfGroup(side);
      plan.warp_tile[side] = given.tile[side] / plan.WarpsOfGroup(side);
      const bool may_be_short = side == plan.whole_side() && plan.operands[side].along_depth;
      if (given.tile[side] % (may_be_short ? kLineStep : kGroupRows) != 0)
        return "the sizes of a 'tile' are multiples of 64, but one along the depth may be of 16";
    }
    if (plan.sums() > t::kMaxGroupSums || std::max(plan.tile(0), plan.tile(1)) > kMaxBoxLines)
      return "such tiles are too large";
    plan.Split(matrices_, std::min(given.splits, t::kMaxSplits));
    if (Items(plan) > INT32_MAX) return "it has too many tiles";
    plan.band = given.band;
    plan.blocks = given.blocks;
    plan.epilogue_runs = given.epilogue_runs;

    int64_t held = 0;
    for (int side : {0, 1}) {
      plan.operands[side].stages = given.stages;
      plan.is_bulk[side] = Contains(given.bulk, side);
      if (plan.is_bulk[side] && !CanCopyInBulk(side))
        return "a 'bulk' side must be a matrix in memory with aligned lines";
      if (!plan.ChooseRuns(side, device_) || (!plan.is_bulk[side] && plan.Runs(side) > t::kMaxRuns))
        return "its threads cannot fetch such slabs";
      held += plan.Runs(side) * plan.HeldRegisters(side, matrices_.sum_type());
    }
    if (held > t::kMaxHeldRegisters) return "such slabs do not fit the registers";

    int64_t live_sums = plan.sums();
    if (IsFloat(matrices_.sum_type())) {
      const int64_t blocks = CeilDiv(plan.slabs, plan.SlabsInBlock(matrices_.product()));
      if (blocks > kTileSumLimits.above + 1) return "its depth needs more 'splits'";
      plan.has_room_for_copy = blocks > 1 && plan.sums() <= t::kMaxSumsWithCopy &&
                               (plan.sums() <= kMaxSumsWithEvenRegisters || given.bulk.size() == 2);
      if (plan.has_room_for_copy) live_sums *= 2;
    }
    if (Product(given.groups) == kMaxGroups && live_sums > kMaxSumsWithEvenRegisters) {
      const bool are_matrices = std::ranges::all_of(
          plan.operands, [](const auto& operand) { return operand.pitch.has_value(); });
      plan.mover_registers =
          are_matrices
              ? kRegistersForMatrices
              : kRegistersForRuns + (matrices_.has_padding() || held > 0 ? kRegistersForTests : 0);
      plan.multiplier_registers = (3 * kEvenRegisters - plan.mover_registers) / 2;
    }

    const ElementType result = matrices_.product().type();
    const bool rounds_first = plan.splits == 1 && IsFloat(result) && BitWidth(result) == 16;
    plan.staged_type = rounds_first ? result : matrices_.sum_type();
    const int64_t whole = given.tile[plan.whole_side()];
    plan.staged_lines = std::min(whole & -whole, t::kSumLineBytes / ByteWidth(plan.staged_type));
    return "";
  }

  void TryCopies(GroupPlan given) {
    // Only the engine rounds an f32 to tf32. Tensor cores cut it short, which is a bias.
    const bool rounds = base_.operands[0].type == ElementType::kF32;
    if (!rounds) TrySplits(given);
    for (int side : {0, 1}) {
      // The engine is slow to fill in zeros.
      const bool is_filled =
          4 * matrices_.extent(side) >= 3 * given.groups[side] * given.tile[side];
      if (CanCopyInBulk(side) && (is_filled || rounds)) given.bulk.push_back(side);
    }
    if (rounds || !given.bulk.empty()) TrySplits(given);
  }

  void TrySplits(GroupPlan given) {
    for (given.splits = 1; given.splits <= t::kMaxSplits;
         given.splits += 1 + given.splits / t::kSplitGrowth) {
      GroupProductPlan plan = base_;
      const bool fits = LayOut(given, plan).empty();
      if (plan.slabs == 0) return;  // No split makes a difference.
      if (!fits || plan.splits != given.splits) continue;
      given.stages = std::min(MostStages(plan), t::kMaxGroupStages);
      given.blocks = std::min(Items(plan), device_.multiprocessors);
      if (const double cycles = Cycles(plan, given.stages); cycles < best_cycles_) {
        best_cycles_ = cycles;
        best_ = given;
      }
      if (Items(plan) > t::kMaxSplitBlocks * device_.multiprocessors) return;
    }
  }

  double SlabCycles(const GroupProductPlan& plan, int64_t stages) const {
    const auto active = static_cast<double>(std::min(Items(plan), device_.multiprocessors));
    const auto bytes = static_cast<double>(SlabBytes(plan));
    const double arithmetic =
        static_cast<double>(plan.tile(0) * plan.tile(1) * kSwizzleBytes) / t::kGroupBytesRate;
    // Each instruction reads its own lines of one side, and all of the other.
    const int64_t instructions =
        plan.tile(plan.stepped_side) / kGroupRows * plan.warps[plan.whole_side()];
    const double shared = static_cast<double>(instructions * kSwizzleBytes *
                                              (kGroupRows + plan.warp_tile[plan.whole_side()])) /
                          t::kSharedBytesPerCycle;
    const double cache = bytes / std::min(t::kGroupCacheBytes, t::kDeviceCacheBytes / active);
    double fetch = t::kGroupSlabCycles;
    for (int side : {0, 1}) {
      const GpuProductPlan::Operand& operand = plan.operands[side];
      if (plan.is_bulk[side]) continue;
      fetch += static_cast<double>(plan.Runs(side)) * t::kCyclesOfRun;
      if (operand.is_async) continue;
      fetch += t::kSlabInRegistersCycles +
               static_cast<double>(plan.Runs(side) * operand.lanes * t::kConvertInstructions) *
                   t::kCyclesOfLoneInstruction;
    }
    const double latency = 2 * t::kLoadCycles / static_cast<double>(stages - 1);
    const double most = std::max({arithmetic, shared, cache, fetch, latency});
    return most + t::kGroupSerialShare * (arithmetic + shared + cache + fetch - most);
  }

  double Cycles(const GroupProductPlan& plan, int64_t stages) const {
    const auto sums = static_cast<double>(plan.tile(0) * plan.tile(1));
    const auto sum_bytes = static_cast<double>(ByteWidth(matrices_.sum_type()));
    const bool is_split = plan.splits > 1;
    // A warp that has 16 columns writes only short pieces of rows.
    const double stored = (is_split ? sum_bytes : static_cast<double>(epilogue_.bytes)) *
                          (plan.stepped_side == 0 ? 1 : t::kCostOfShortRows);
    const double epilogue = sums * std::max(stored / t::kGroupStoreBytes,
                                            static_cast<double>(is_split ? 1 : epilogue_.size) /
                                                (static_cast<double>(plan.threads()) / 2));
    double tile =
        static_cast<double>(plan.slabs) * SlabCycles(plan, stages) + epilogue + t::kGroupTileCycles;
    if (IsFloat(matrices_.sum_type())) {
      const int64_t blocks = CeilDiv(plan.slabs, plan.SlabsInBlock(matrices_.product()));
      const double each =
          plan.has_room_for_copy ? t::kBarrierCycles : sums * sum_bytes / t::kGroupStoreBytes;
      if (blocks > 1) tile += static_cast<double>(blocks) * each;
    }
    const bool has_maps = plan.is_bulk[0] || plan.is_bulk[1];
    double cycles =
        plan.WithMemoryTime(
            matrices_, static_cast<double>(CeilDiv(Items(plan), device_.multiprocessors)) * tile) +
        t::kGroupStartCycles + (has_maps ? t::kTensorMapCycles : 0);
    if (is_split) {
      cycles += t::kLaunchCycles +
                static_cast<double>(matrices_.product().shape().element_count()) *
                    (static_cast<double>(plan.splits) * sum_bytes +
                     static_cast<double>(epilogue_.bytes)) /
                    t::kDeviceMemoryBytes +
                static_cast<double>(plan.splits) * t::kLoadCycles / t::kPartialSumsInFlight;
    }
    return cycles;
  }

  const ProductMatrices& matrices_;
  const GpuDevice& device_;
  const EpilogueCost epilogue_;
  GroupProductPlan base_{};
  std::optional<GroupPlan> best_;
  double best_cycles_ = HUGE_VAL;
};

}  // namespace

std::optional<GroupPlan> ChooseGroupPlan(const Kernel& kernel, const ProductMatrices& matrices,
                                         const GpuDevice& device, FpMode fp, double to_beat) {
  const std::optional<Sides<ElementType>> types = GroupTypes(matrices, device, fp);
  if (!types) return std::nullopt;
  GroupPlanner planner(kernel, matrices, device, *types);
  return planner.TakesLayouts() ? planner.Choose(to_beat) : std::nullopt;
}

absl::StatusOr<GroupProductPlan> LayOutProduct(const Kernel& kernel,
                                               const ProductMatrices& matrices,
                                               const GpuDevice& device, FpMode fp,
                                               const GroupPlan& plan) {
  if (!device.has_warp_groups()) return Error("only sm_90 has warp groups");
  const std::optional<Sides<ElementType>> types = GroupTypes(matrices, device, fp);
  if (!types) return Error("warp groups cannot take its types");
  const GroupPlanner planner(kernel, matrices, device, *types);
  if (!planner.TakesLayouts())
    return Error("warp groups take such types only if both sides are contiguous along the depth");
  return planner.Follow(plan);
}

}  // namespace hlocc
