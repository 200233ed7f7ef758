// Chooses where the lanes go, and how many. Each loop is priced as the vector by the strides that
// it gives the accesses, against scalar loops whose folds have the lanes, and against both at once.
#include <algorithm>

#include "lib/analysis/reducer.h"
#include "passes/planning/kernel_kind.h"
#include "targets/cpu/planning/loop_draft.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

// The widest power of two up to `most`, preferring one that leaves no remainder.
int64_t ChooseLanes(int64_t extent, int64_t native, int64_t most) {
  if (extent <= most) return PowerOfTwoAbove(extent);
  for (int64_t lanes = most; lanes >= std::max(native, most / 2); lanes /= 2) {
    if (extent % lanes == 0) return lanes;
  }
  return most;
}

int64_t RegistersFor(int64_t size, std::span<const t::Registers> table) {
  const auto row = std::ranges::find_if(table, [&](auto& row) { return size <= row.max_size; });
  return row == table.end() ? 1 : row->count;
}

// LLVM packs and unpacks masks that are wider than a register at every `and` and `or`.
bool CombinesMasks(const Footprint::Fold& fold) {
  const Computation* reducer = fold.inst->Get(attr::kToApply);
  return reducer != nullptr && !SimpleReducerOps(*reducer);
}

// Of one step in merging lanes, beside that for a sum.
double MergeWork(const Footprint::Fold& fold) {
  return static_cast<double>(ElementCost(*fold.inst) + 1) / 2;
}

bool RunsLong(const LoopDraft& draft) {
  return static_cast<double>(Product(ResultDims(draft.kernel.root()))) * draft.footprint.work >
         t::kLongRunWork;
}

bool HasLongChains(const LoopDraft& draft) {
  return Product(draft.problem.sizes) >= t::kMinChainElements &&
         std::ranges::any_of(draft.kernel.body(), [](auto* inst) {
           return inst->HasTrait(kExpensive) && IsFloat(inst->type()) && inst->rank() > 0;
         });
}

// Whether the stores of a short last loop, side by side, fill the gaps between the lanes.
bool IsInterleaved(const LoopDraft& draft, const PointAccess& store, int64_t stride) {
  const Loop& last = draft.loops.back();
  return last.extent == stride && stride <= kMaxJammedDimension &&
         StrideOf(store.address, draft.VariableOf(last)) == 1;
}

// The cost for one element of `work` and the accesses that `counts`, with lanes along `variable`.
double VectorCost(LoopDraft& draft, const IndexExpr& variable, int64_t extent, double work,
                  absl::FunctionRef<bool(const PointAccess&)> counts, const Loop* loop = nullptr) {
  const double lanes =
      static_cast<double>(extent) / static_cast<double>(CeilDiv(extent, draft.native));
  double cost = work / lanes;
  for (const PointAccess& access : draft.accesses) {
    if (access.is_iota || !counts(access)) continue;
    const std::optional<int64_t> stride = StrideOf(access.address, variable);
    const bool is_load = &access < draft.accesses.data() + draft.footprint.loads.size();
    if (stride && std::abs(*stride) <= 1) {
      cost += access.trips / lanes;
    } else if (stride && is_load && loop != nullptr && FindTransposed(draft, access, *loop)) {
      cost += t::kShuffleCost * access.trips / lanes;
    } else if (stride && (is_load ? std::abs(*stride) <= draft.features.max_shuffled_stride
                                  : IsInterleaved(draft, access, *stride))) {
      const double each = t::kShuffleCostOfStride * static_cast<double>(std::abs(*stride));
      cost += std::max(t::kShuffleCost, each) * access.trips / lanes;
    } else {
      cost += (stride ? t::kStridedLaneCost : t::kGatheredLaneCost) * access.trips;
    }
  }
  return cost;
}

// The best loop of a fold to put the lanes along, if that beats scalar code, with its cost.
std::pair<Loop*, double> BestFoldLoop(LoopDraft& draft, int number) {
  const Footprint::Fold& fold = draft.footprint.folds[number];
  auto inside = [&](const PointAccess& access) { return access.fold == number; };
  std::pair<Loop*, double> best = {nullptr, t::kChainLatency * fold.work};
  if (!draft.features.has_vectors || !CanFoldAcrossLanes(*fold.inst)) return best;
  for (Loop& loop : draft.folds[fold.inst].loops) {
    const double cost =
        t::kLaneMergeCost * MergeWork(fold) +
        VectorCost(draft, fold.step[loop.dims.back()], loop.extent, fold.work, inside);
    if (cost < best.second) best = {&loop, cost};
  }
  return best;
}

// How many results along `loop` can each have a vector of partial results at once.
int64_t RowsInLanes(const LoopDraft& draft, const Loop& loop) {
  const Loop& last = draft.loops.back();
  const int64_t jammed = &last != &loop && last.extent <= kMaxJammedDimension ? last.extent : 1;
  int64_t size = 0;
  bool has_loops = false;
  for (const Footprint::Fold& fold : draft.footprint.folds) {
    size += fold.size;
    has_loops |= Product(FoldSizes(*fold.inst)) > t::kMaxUnrolledVectorsOfFold * draft.native;
  }
  int64_t most =
      std::min({draft.native, t::kMaxSquareSide, t::kMaxSizeOfRowsInLanes / (jammed * size)});
  if (has_loops) {
    const auto totals = draft.RegistersForTotals();
    most = std::min(most, totals / (jammed * std::ssize(draft.footprint.folds)));
  }
  return std::min(PowerOfTwoBelow(most), PowerOfTwoAbove(loop.extent));
}

// A short fold spends much of its time merging lanes, which several can do together. What follows
// them is then in vectors too.
double CostOfRowsInLanes(LoopDraft& draft, const Loop& loop) {
  if (draft.footprint.folds.empty() || draft.features.wants_small_code ||
      RowsInLanes(draft, loop) < t::kMinTransposedLanes)
    return HUGE_VAL;
  double cost = 0;
  double work = draft.footprint.work + 1;
  for (int i = 0; i < std::ssize(draft.footprint.folds); ++i) {
    const auto [across, own] = BestFoldLoop(draft, i);
    if (across == nullptr) return HUGE_VAL;
    cost += own - (t::kLaneMergeCost - t::kJointMergeCost) * MergeWork(draft.footprint.folds[i]);
    work -= draft.footprint.folds[i].work;
  }
  return cost + VectorCost(draft, draft.VariableOf(loop),
                           std::min(loop.extent, RowsInLanes(draft, loop)), work,
                           [](const PointAccess& access) { return access.fold < 0; });
}

// Whether a fold goes down a few long rows of a large array. The prefetcher follows each load
// instruction, so each row should have its own.
bool StreamsRows(const LoopDraft& draft, const Footprint::Fold& fold, const Loop& rows) {
  if (draft.vector == nullptr || rows.extent > t::kStreamedRows || fold.size > t::kMaxSharingSize)
    return false;
  return std::ranges::any_of(draft.footprint.loads, [&](const Footprint::Load& load) {
    const int64_t stride = StrideOf(load.Address(), fold.step[rows.dims.back()]).value_or(0);
    return load.source->shape().byte_size() >= t::kMinStreamedBytes &&
           stride * ByteWidth(load.source->type()) >= t::kMinStreamedRowBytes;
  });
}

// Whether a short kernel's one fold goes down the rows of a matrix in the second-level cache, and
// one instruction takes a register of it into a total. Any other step needs the spare registers.
bool WantsWholeRows(const LoopDraft& draft) {
  const Footprint& footprint = draft.footprint;
  if (footprint.folds.size() != 1 || footprint.size > t::kMaxSizeForWholeRows) return false;
  const Footprint::Fold& fold = footprint.folds[0];
  const std::vector<Loop>& loops = draft.folds.at(fold.inst).loops;
  if (loops.size() != 1 || fold.inst->shape().is_tuple() || StreamsRows(draft, fold, loops[0]))
    return false;
  const ElementType total = TotalTypes(*fold.inst)[0];
  if (!IsInteger(total) && !(IsFloat(total) && Drifts(*fold.inst))) return false;
  return std::ranges::any_of(footprint.loads, [&](const Footprint::Load& load) {
    const int64_t stride = StrideOf(load.Address(), fold.step[loops[0].dims.back()]).value_or(0);
    return load.source->shape().byte_size() >=
               draft.features.l1_bytes / t::kShareOfL1ForWholeRows &&
           ByteWidth(load.source->type()) == ByteWidth(total) && stride >= draft.vector->extent &&
           StrideOf(load.Address(), draft.VariableOf(*draft.vector)) == 1;
  });
}

}  // namespace

void ChooseVector(LoopDraft& draft) {
  double scalar_cost = draft.footprint.work + static_cast<double>(draft.accesses.size());
  for (int i = 0; i < std::ssize(draft.footprint.folds); ++i) {
    scalar_cost += BestFoldLoop(draft, i).second - draft.footprint.folds[i].work;
  }
  double best = scalar_cost;
  double best_of_rows = HUGE_VAL;
  Loop* rows = nullptr;
  const bool is_tiny =
      Product(draft.problem.sizes) <= t::kMaxScalarElements && draft.footprint.folds.empty();
  for (Loop& loop : draft.loops) {
    auto is_scalar = [&](int64_t dim) { return Contains(draft.problem.scalar_dims, dim); };
    if (is_tiny || std::ranges::any_of(loop.dims, is_scalar)) continue;
    const double cost = VectorCost(
        draft, draft.VariableOf(loop), loop.extent, draft.footprint.work + 1,
        [](const PointAccess&) { return true; }, &loop);
    if (const double of_rows = CostOfRowsInLanes(draft, loop); of_rows <= best_of_rows) {
      best_of_rows = of_rows;
      rows = &loop;
    }
    if (cost > best) continue;
    best = cost;
    draft.vector = &loop;
  }
  if (best_of_rows < t::kGainOfRowsInLanes * best) {
    draft.has_rows_in_lanes = true;
    draft.vector = rows;
    draft.vector->step = RowsInLanes(draft, *rows);
    draft.vector->vector = true;
    return;
  }
  if (draft.vector == nullptr) return;
  int64_t registers = RegistersFor(draft.footprint.size, t::kPlainRegisters);
  if (RunsLong(draft)) registers = std::max(registers, t::kLongRunRegisters);
  if (draft.footprint.size <= t::kChainRegisters.max_size && HasLongChains(draft))
    registers = t::kChainRegisters.count;
  if (!draft.footprint.folds.empty())
    registers = RegistersFor(draft.footprint.size, t::kFoldedRegisters);
  // Lanes that are accessed one by one are all code, and no latency to hide.
  const bool by_lanes = std::ranges::any_of(draft.accesses, [&](const PointAccess& access) {
    return std::abs(StrideOf(access.address, draft.VariableOf(*draft.vector)).value_or(INT32_MAX)) >
           t::kMaxStrideOfWideVectors;
  });
  const bool interleaves = std::ranges::any_of(draft.accesses, [&](const PointAccess& access) {
    return IsInterleaved(draft, access,
                         StrideOf(access.address, draft.VariableOf(*draft.vector)).value_or(0));
  });
  if (by_lanes || interleaves || draft.features.wants_small_code ||
      std::ranges::any_of(draft.footprint.folds, CombinesMasks))
    registers = 1;
  int64_t most = kMaxLanes;
  if (registers > 1 && WantsWholeRows(draft)) {
    registers = PowerOfTwoBelow(draft.RegistersForTotals());
    most = kMaxLanesOfLoop;
  }
  int64_t others = 1;
  for (const Loop& loop : draft.loops) others *= &loop == draft.vector ? 1 : loop.extent;
  while (registers > 2 && others * draft.vector->extent < 2 * registers * draft.native &&
         draft.problem.tasks > 1) {
    registers /= 2;
  }
  draft.vector->vector = true;
  draft.vector->step =
      ChooseLanes(draft.vector->extent, draft.native, std::min(registers * draft.native, most));
}

void ShapeFold(LoopDraft& draft, const Footprint::Fold& fold) {
  const int number = static_cast<int>(&fold - draft.footprint.folds.data());
  if (draft.folds[fold.inst].Lanes() > 1) return;  // The kernel reads it at several indices.
  std::vector<Loop>& fold_loops = draft.folds[fold.inst].loops;
  Loop* across = draft.vector == nullptr || draft.has_rows_in_lanes
                     ? BestFoldLoop(draft, number).first
                     : nullptr;
  if (across != nullptr) {
    const int64_t registers =
        CombinesMasks(fold) || draft.has_rows_in_lanes || draft.features.wants_small_code
            ? 1
            : RegistersFor(fold.size, t::kAcrossFoldRegisters);
    across->vector = true;
    across->step =
        ChooseLanes(across->extent, draft.native, std::min(registers * draft.native, kMaxLanes));
    if (fold_loops.size() == 1) Cut(draft, *across, fold.step[across->dims.back()], false);
    across->unrolled =
        draft.has_rows_in_lanes && across->Iterations() <= t::kMaxUnrolledVectorsOfFold;
  } else if (!fold_loops.empty() && !draft.features.wants_small_code) {
    Loop& last = fold_loops.back();
    last.unrolled =
        last.extent * fold.size <= t::kMaxUnrolledFoldSize || StreamsRows(draft, fold, last);
    // As where a cache of values is joined to the newest.
    if (fold_loops.size() == 1 && !last.unrolled && fold.inst->Is(Opcode::kDot) &&
        fold.size <= t::kMaxSharingSize)
      Cut(draft, last, fold.step[last.dims.back()], /*only_between_arrays=*/true);
  }
}

}  // namespace hlocc
