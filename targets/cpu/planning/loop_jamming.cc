// Puts iterations of a loop side by side in one body, where they share loads or hide each other's
// latency: the pieces of a concatenate, neighbours whose windows overlap, and the rows of a
// product. How many is limited by the registers, and by the size of the code.
#include <algorithm>

#include "lib/analysis/reducer.h"
#include "passes/planning/kernel_kind.h"
#include "targets/cpu/planning/convolution_tuning.h"
#include "targets/cpu/planning/loop_draft.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

// Whether each point of the loop is another operand of a concatenate, and those share much of
// their work, as the outputs of a small transform do.
bool HasSharingPieces(LoopDraft& draft, const Loop& loop) {
  if (loop.vector || loop.dims.size() > 1 || loop.extent > t::kMaxSharingPieces) return false;
  Loop cut = loop;
  Cut(draft, cut, draft.VariableOf(loop), /*only_between_arrays=*/true);
  if (std::ssize(cut.breaks) + 1 < loop.extent) return false;
  // Lanes stand for the pieces, so that all of them have the same origin in a tile.
  Index point = draft.point;
  point[loop.dims[0]] = draft.context.Lane(static_cast<int>(loop.extent));
  const PointWork work = draft.problem.at(
      draft.context, draft.context.Reshape(point, draft.sizes, draft.problem.sizes));
  auto loads = [&](std::span<const Element> elements) {
    return static_cast<double>(Trace(draft.context, draft.kernel, elements).loads.size());
  };
  std::vector<Element> all;
  double apart = 0;
  for (int64_t i = 0; i < loop.extent; ++i) {
    for (const Element& element : work.elements)
      all.push_back({element.inst, draft.context.AtLane(element.index, i).value(), element.leaf});
    apart += loads(std::span(all).last(work.elements.size()));
  }
  return apart > 0 && loads(all) <= t::kLoadsLeftByPieces * apart;
}

// Puts all the points of such loops side by side. Returns whether there are any.
bool JamPieces(LoopDraft& draft) {
  if (draft.vector == nullptr || draft.vector != &draft.loops.back() ||
      !draft.footprint.folds.empty() || draft.footprint.size > t::kMaxSizeOfPieces)
    return false;
  int64_t copies = 1;
  for (Loop& loop : draft.loops) {
    if (copies * loop.extent > t::kMaxSharingPieces * t::kMaxSharingPieces) continue;
    if (HasSharingPieces(draft, loop)) copies *= loop.step = loop.extent;
  }
  if (copies > kMaxJammedDimension) draft.vector->step = std::min(draft.vector->step, draft.native);
  return copies > 1;
}

// The kernel's one fold, if that has vectors across channels and a window that overlaps its
// neighbour along the loop outside them. Otherwise null.
const Instruction* FindSlidingFold(LoopDraft& draft) {
  auto is_fold = [](const Instruction* inst) { return IsFold(*inst); };
  if (draft.loops.size() < 2 || draft.vector != &draft.loops.back() || draft.has_rows_in_lanes ||
      std::ranges::count_if(draft.kernel.body(), is_fold) != 1)
    return nullptr;
  const Instruction* fold = *std::ranges::find_if(draft.kernel.body(), is_fold);
  const std::vector<WindowDim>& window = fold->Get(attr::kWindow);
  const auto last = std::find_if(window.rbegin(), window.rend(),
                                 [](const WindowDim& dim) { return dim.size > 1; });
  if (last == window.rend() || last->size <= last->stride || last->size > kMaxUnrolledFold ||
      last->base_dilation > 1 || last->window_dilation > 1)
    return nullptr;
  // A long fold must end with that window, which is then unrolled.
  if (IsLongFold(*fold) &&
      (draft.footprint.folds.size() != 1 || draft.folds[fold].loops.back().extent != last->size))
    return nullptr;
  const bool slides = std::ranges::any_of(draft.accesses, [&](const PointAccess& access) {
    return access.trips > 1 && StrideOf(access.address, draft.VariableOf(*draft.vector)) == 1 &&
           StrideOf(access.address, draft.VariableOf(draft.loops.end()[-2])) ==
               last->stride * fold->operand(0)->dims().back();
  });
  return slides ? fold : nullptr;
}

// Neighbours of a depthwise convolution or a pool go side by side, to load what they share once.
bool JamWindows(LoopDraft& draft) {
  const Instruction* fold = FindSlidingFold(draft);
  if (fold == nullptr) return false;
  Loop& rows = draft.loops.end()[-2];
  int64_t most = t::kMaxSlidingRows;
  int64_t size = draft.footprint.size;
  if (IsLongFold(*fold)) {
    const int64_t taps = draft.folds[fold].loops.back().extent;
    most = std::min<int64_t>(draft.features.vector_registers / 2,
                             draft.features.vector_registers - taps - t::kSpareSlidingRegisters);
    size += draft.footprint.folds[0].size * (taps - 1) / 2;  // Its loads and guards are shared.
  }
  most = std::min(most, t::kMaxSlidingSize / size);
  if (most < 2) return false;
  if (IsLongFold(*fold)) draft.folds[fold].loops.back().unrolled = true;
  rows.step = CeilDiv(rows.extent, CeilDiv(rows.extent, most));
  draft.vector->step = std::min(draft.vector->step, draft.native);
  return true;
}

bool SharesLoads(const LoopDraft& draft, const Loop& loop, int64_t least_bytes = 0) {
  return std::ranges::any_of(draft.footprint.loads, [&](const Footprint::Load& load) {
    const IndexExpr address = load.Address();
    return load.fold >= 0 && load.trips > 1 && !load.is_count &&
           load.source->shape().byte_size() >= least_bytes &&
           StrideOf(address, draft.VariableOf(loop)) == 0 &&
           (draft.vector == nullptr || StrideOf(address, draft.VariableOf(*draft.vector)) != 0);
  });
}

// The few rows of a skinny product read and unpack a large matrix once. Returns their number.
int64_t JamFewRows(LoopDraft& draft) {
  int64_t rows = 1;
  if (!draft.footprint.folds[0].inst->Is(Opcode::kDot) ||
      draft.footprint.size > t::kMaxSizeOfRowsInLanes)
    return rows;
  for (Loop& loop : draft.loops) {
    if (!loop.vector && rows * loop.extent <= kMaxJammedDimension &&
        SharesLoads(draft, loop, draft.features.l1_bytes))
      rows *= loop.step = loop.extent;
  }
  return rows;
}

// Narrows the vectors of folds so that the totals of `rows` of them stay in registers.
void LimitRegisters(LoopDraft& draft, int64_t rows) {
  if (draft.footprint.folds.empty() || draft.has_rows_in_lanes) return;
  const int64_t available =
      draft.RegistersForTotals() /
      (draft.footprint.size > t::kMaxSimpleFoldSize ? t::kRegistersOfComplexTotal : 1);
  const int64_t most = draft.native * PowerOfTwoBelow(available / rows);
  if (draft.vector != nullptr) draft.vector->step = std::min(draft.vector->step, most);
  for (const Footprint::Fold& fold : draft.footprint.folds) {
    for (Loop& loop : draft.folds[fold.inst].loops) loop.step = std::min(loop.step, most);
  }
}

// Picks a loop whose iterations are emitted side by side.
void ChooseRows(LoopDraft& draft) {
  if (draft.loops.empty()) return;
  Loop& last = draft.loops.back();
  if (!last.vector && last.extent <= kMaxJammedDimension) {
    last.step = last.extent;
    LimitRegisters(draft, last.step);
    return;
  }
  if (draft.footprint.folds.empty()) return ChooseTransposedRows(draft);
  // Rows share the loads of a fold that do not depend on them. Vector loads are worth the most.
  if (draft.has_rows_in_lanes) return;
  const int64_t few = JamFewRows(draft);
  if (draft.footprint.size > t::kMaxSharingSize)
    return few > 1 ? LimitRegisters(draft, few) : void();
  const auto totals = draft.RegistersForTotals();
  for (auto loop = draft.loops.rbegin(); loop != draft.loops.rend(); ++loop) {
    if (loop->step > 1 || loop->vector || !SharesLoads(draft, *loop) ||
        (few > 1 && draft.vector != nullptr))
      continue;
    loop->step =
        few == 1 ? t::kSharingRows
                 : std::min(t::kSharingRows,
                            PowerOfTwoBelow(totals / (few * std::ssize(draft.footprint.folds))));
    while (loop->extent < t::kMinExtentWithRemainder && loop->step > 2 &&
           loop->extent % loop->step != 0)
      --loop->step;
    return LimitRegisters(draft, few * loop->step);
  }
  if (few > 1) LimitRegisters(draft, few);
}

}  // namespace

void JamLoops(LoopDraft& draft) {
  if (!JamPieces(draft) && !JamWindows(draft)) ChooseRows(draft);
}

// With few results under way, each step of a sum would wait for the one before it.
void ChooseTotals(LoopDraft& draft, const Footprint::Fold& fold) {
  LoopNest& nest = draft.folds[fold.inst];
  if (nest.Lanes() > 1 || nest.loops.empty() || !Drifts(*fold.inst) ||
      !CanFoldAcrossLanes(*fold.inst))
    return;
  Loop& last = nest.loops.back();
  auto registers = std::ssize(draft.footprint.folds);
  for (const Loop& loop : draft.loops)
    registers *= loop.vector ? CeilDiv(loop.step, draft.native) : loop.step;
  if (last.extent >= t::kMinStepsForTotals && fold.size <= t::kMaxSimpleFoldSize)
    last.step = std::clamp<int64_t>(t::kTotalsUnderWay / registers, 1, t::kMaxTotals);
}

void RepeatScalarBody(LoopDraft& draft) {
  if (draft.features.has_vectors || draft.features.wants_small_code || draft.loops.empty() ||
      draft.footprint.size > t::kMaxSizeForScalarSteps || !draft.footprint.folds.empty() ||
      !draft.problem.scalar_dims.empty())
    return;
  Loop& last = draft.loops.back();
  if (!last.unrolled && last.breaks.empty() && last.extent >= 2 * t::kScalarSteps)
    last.step = t::kScalarSteps;
}

}  // namespace hlocc
