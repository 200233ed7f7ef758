// The blocks, parts and workspaces of the blocked routines. Each routine's file in
// targets/cpu/routines says what its steps do, and what its workspaces hold.
//
// Sizes are in whole panels of the widest version, so one plan suits every processor.

#include "targets/cpu/planning/matrix_plan.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;
using routines::BlockedProblem, routines::JoinedBytes, routines::kNarrowColumns,
    routines::kPackedDepth, routines::kPanelBytes, routines::kThinColumns,
    routines::kWidestVectorBytes, routines::Pitch;

class BlockPlanner {
 public:
  BlockPlanner(const LapackCall& call, MatrixPlan& plan)
      : plan_(plan),
        p_(plan.problem),
        bytes_(ByteWidth(call.type)),
        order_(std::min(call.m, call.n)),
        panel_(kPanelBytes / bytes_) {}

  void Cholesky() {
    ChooseBlock(order_, BlockByOrder(t::kCholeskyBlocks));
    p_.grain = std::min(p_.block, t::kMaxGrain);
    const int64_t below = p_.n - p_.block;
    p_.parts = 1 + CeilDiv(std::max<int64_t>(below, 0), p_.grain);
    plan_.routine_steps = 2 * p_.blocks;
    Share(kWidestVectorBytes + Buffer(p_.block, p_.block), PanelsBytes());
  }

  void Lu() {
    if (p_.n <= t::kMaxTallLuColumns && HasLongColumns()) return TallLu();
    ChooseBlock(order_, BlockByOrder(t::kLuBlocks));
    ShareColumns();
    const bool updates = p_.parts > 1;
    Share(Buffer(p_.m, p_.block), updates ? std::min<int64_t>(p_.blocks, 2) * PanelsBytes() : 0);
    if (updates) Own(Buffer(std::max(p_.block, p_.grain), p_.block), 0);
  }

  // Few sides go a vector at a time, so that they too can be shared out.
  void Solve() {
    const auto [order, sides] = OrderAndSides();
    const int64_t lanes = kWidestVectorBytes / bytes_;
    if (sides <= std::max<int64_t>(lanes / t::kLanesForNarrowSide, 1)) {
      plan_.routine.insert(0, "narrow_");
      p_.parts = sides;
      return Own(Buffer(order + lanes, 1), 0);
    }
    const int64_t wanted = CeilDiv(sides, CeilDiv(t::kWantedSolveParts, plan_.batch));
    p_.grain = sides <= panel_ ? (plan_.batch == 1 ? lanes : RoundUp(sides, lanes))
                               : std::min(RoundUp(wanted, panel_), t::kMaxGrain);
    p_.parts = CeilDiv(sides, p_.grain);
    Own(Buffer(p_.grain, order), 0);
  }

  void Qr() {
    const int64_t even = RoundUp(
        CeilDiv(p_.n, CeilDiv(std::max<int64_t>(p_.n, 1), t::kMaxTallBlock)), kNarrowColumns);
    if (p_.n > kNarrowColumns && p_.m * std::min(even, p_.n) * bytes_ >= t::kMinTallBlockBytes &&
        p_.m >= t::kMinTallAspect * p_.n) {
      return TallQr(even);
    }
    if (p_.n <= kThinColumns && HasLongColumns()) return ThinQr();
    if (p_.n <= kNarrowColumns) return Narrow(p_.n);
    const bool is_one_block = p_.n <= t::kMaxQrBlock && p_.m * p_.n * bytes_ <= t::kMaxQrBlockBytes;
    ChooseBlock(order_, is_one_block ? p_.n : BlockByOrder(t::kQrBlocks));
    ShareColumns();
    const bool joins = p_.parts > 1;
    Share(Buffer(p_.m, kNarrowColumns), joins ? 2 * JoinedBytes(p_.block, bytes_) : 0);
    OwnProjections(joins ? p_.block : kNarrowColumns);
  }

  // Joining b reflections costs as much as applying them to b / 2 columns. Only a matrix past the
  // cache repays much of that, by taking fewer passes.
  void MultiplyByQ() {
    if (p_.side == 'L' && p_.n <= kNarrowColumns) return Narrow(p_.n + 1);
    const auto [order, sides] = OrderAndSides();
    const bool is_cached = order * sides * bytes_ <= t::kMaxBytesOfWorkersMatrix;
    const int64_t most =
        RoundUp(is_cached ? CeilDiv(sides, t::kSidesForJoined) : sides, 2 * kNarrowColumns);
    ChooseBlock(p_.reflectors, std::min(BlockByOrder(t::kQrBlocks), most));
    p_.grain = std::min(sides > t::kManyGrains * t::kMaxGrain ? t::kMaxGrain : t::kGrain, sides);
    p_.parts = std::max(p_.blocks, CeilDiv(sides, p_.grain));
    plan_.routine_steps = 2;
    Share(0, p_.blocks * JoinedBytes(p_.block, bytes_));
    OwnProjections(p_.block);
  }

 private:
  static constexpr int64_t kRoomToPack = kPanelBytes * kPackedDepth;

  int64_t Buffer(int64_t rows, int64_t columns) const {
    return Pitch(rows, bytes_) * columns * bytes_;
  }
  int64_t PanelsBytes() {
    const int64_t below = std::max<int64_t>(p_.m - p_.block, 0);
    return p_.panels_bytes = RoundUp(below, panel_) * p_.block * bytes_;
  }
  std::pair<int64_t, int64_t> OrderAndSides() const {
    return p_.side == 'L' ? std::pair(p_.m, p_.n) : std::pair(p_.n, p_.m);
  }

  int64_t BlockByOrder(std::span<const t::Block> table) const {
    const auto holds = [&](const t::Block& block) { return order_ <= block.max_order; };
    return std::ranges::find_if(table, holds)->columns;
  }

  // An empty matrix still has a block, whose step writes `info`.
  void ChooseBlock(int64_t count, int64_t columns) {
    p_.block = std::clamp<int64_t>(count, 1, columns);
    p_.blocks = std::max<int64_t>(CeilDiv(count, p_.block), 1);
  }

  // As ColumnsOfPart does.
  void ShareColumns() {
    p_.grain = p_.n > t::kManyGrains * t::kMaxGrain ? t::kMaxGrain : t::kGrain;
    p_.parts = 1 + CeilDiv(p_.n - std::min(p_.block, order_), p_.grain);
    plan_.routine_steps = p_.blocks + 1;
  }

  bool HasLongColumns() const {
    return p_.n > 0 && p_.m * bytes_ >= t::kMinLongColumnBytes && p_.m >= t::kMinTallAspect * p_.n;
  }

  // Into chunks of whole vectors, which leave less than one for each.
  void ShareRows(int64_t rows) {
    const int64_t lanes = kWidestVectorBytes / bytes_;
    p_.parts = p_.chunks = std::min(CeilDiv(rows * bytes_, t::kColumnBytesOfChunk), t::kMostTasks);
    p_.chunk = rows / p_.chunks / lanes * lanes;
  }

  void TallLu() {
    plan_.routine.insert(0, "tall_");
    ShareRows(p_.m - p_.n);
    plan_.routine_steps = 2 * p_.n + 1;
    Share(Buffer(p_.m - p_.chunks * p_.chunk, p_.n), p_.chunks * int64_t{sizeof(int64_t)});
  }

  void ThinQr() {
    plan_.routine.insert(0, "thin_");
    ShareRows(p_.m);
    plan_.routine_steps = 3 * p_.n;
    Share(Buffer(p_.m, p_.n), (1 + 2 * p_.chunks) * kThinColumns * bytes_);
  }

  void TallQr(int64_t block) {
    plan_.routine.insert(0, "tall_");
    ChooseBlock(p_.n, block);
    const int64_t below = p_.m - p_.n;
    const int64_t wanted =
        std::max(t::kChunkBytes / (p_.block * bytes_), t::kMinTallAspect * p_.block);
    p_.chunks = std::max<int64_t>(below / wanted, 1);
    p_.chunk = below / p_.chunks;
    p_.grain = t::kGrain / 2;
    p_.parts = std::max(p_.chunks, CeilDiv(p_.n, p_.grain));
    plan_.routine_steps = 4 * p_.blocks - 1;
    const int64_t stack = (p_.chunks + 1) * p_.block;
    Share(Buffer(stack, p_.block + 1), JoinedBytes(p_.block, bytes_));
    OwnProjections(p_.block);
    const int64_t longest = p_.chunk + std::max(p_.n, below % p_.chunks);
    plan_.Reserve(JoinedBytes(p_.block, bytes_) +
                  std::max(Buffer(longest, p_.block), Buffer(stack, kNarrowColumns)));
  }

  void Narrow(int64_t columns) {
    plan_.routine.insert(0, "narrow_");
    Share(Buffer(p_.m, columns), 0);
  }

  void OwnProjections(int64_t reflections) {
    Own(2 * Buffer(reflections, std::max(p_.block, p_.grain)),
        JoinedBytes(kNarrowColumns, bytes_) + kRoomToPack);
  }

  void Share(int64_t first, int64_t second) {
    p_.shared_offset = first;
    plan_.workspace_bytes = RoundUp(first + second, kWidestVectorBytes);
  }
  void Own(int64_t first, int64_t second) {
    plan_.Reserve(first);
    p_.own_offset = plan_.Reserve(second);
  }

  MatrixPlan& plan_;
  BlockedProblem& p_;
  const uint32_t bytes_;
  const int64_t order_;
  const int64_t panel_;  // Its rows.
};

}  // namespace

bool PlanBlocks(const LapackCall& call, MatrixPlan& plan) {
  BlockPlanner planner(call, plan);
  switch (call.routine) {
    case LapackRoutine::kPotrf:
      planner.Cholesky();
      break;
    case LapackRoutine::kGetrf:
      planner.Lu();
      break;
    case LapackRoutine::kTrsm:
      planner.Solve();
      break;
    case LapackRoutine::kGeqrf:
      planner.Qr();
      break;
    case LapackRoutine::kOrgqr:
    case LapackRoutine::kOrmqr:
      planner.MultiplyByQ();
      break;
    default:
      return false;
  }
  // A matrix that fits the cache is best kept in one core's, if the batch has one for each.
  const bool is_cached = call.m * call.n * ByteWidth(call.type) <= t::kMaxBytesOfWorkersMatrix;
  const double cycles_of_step = plan.cycles / static_cast<double>(plan.routine_steps);
  plan.shares_parts = plan.problem.parts > 1 &&
                      (plan.routine_steps == 1 ||
                       ((call.batch < t::kMinBatchForWorkers || !is_cached) &&
                        (plan.problem.chunks > 0 ||
                         cycles_of_step >= t::kMinCyclesOfStep * static_cast<double>(call.batch))));
  if (plan.shares_parts) {
    plan.problems *= plan.problem.parts;
    plan.steps = plan.routine_steps;
    plan.cycles = cycles_of_step;
    plan.shared_bytes = plan.workspace_bytes * call.batch;
  } else {
    plan.Reserve(plan.workspace_bytes);
  }
  return true;
}

}  // namespace hlocc
