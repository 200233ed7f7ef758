// Cuts loops at the borders of `pad` and `concatenate`, so that each piece knows which side it is
// on and needs no guard. Every cut copies the body, so borders near an end share a piece.
#include <algorithm>

#include "targets/cpu/planning/loop_draft.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

// The borders near an end of the vector loop go into one vector. Its place is then a constant, so
// its loads are shuffles and its guards are masks.
void GatherRimsInVectors(const LoopDraft& draft, Loop& loop) {
  const int64_t rim = std::min(draft.native, loop.step);
  if (loop.breaks.empty() || loop.extent < 2 * rim || !draft.footprint.folds.empty()) return;
  Dims breaks;
  for (int64_t point : loop.breaks) {
    const int64_t start = breaks.empty() ? 0 : breaks.back();
    const bool is_last = point > rim && point >= loop.extent - rim;
    point = is_last ? point - (point - start) % loop.step : std::max(point, rim);
    if (point > start) breaks.push_back(point);
    if (is_last) break;
  }
  loop.breaks = breaks;
}

// Those near an end of another loop go into one piece, which tests them. A stencil of rolls in
// three dimensions would otherwise be copied for each way to lie near its corners.
void GatherRims(Loop& loop, int64_t size) {
  const int64_t rim = std::min(t::kMaxRim, loop.extent / t::kRimsInExtent);
  const auto low = std::ranges::upper_bound(loop.breaks, rim);
  const auto high = std::ranges::lower_bound(loop.breaks, loop.extent - rim);
  const int64_t kept = 3 * size > t::kMaxSizeWithRims ? 0 : 1;
  loop.breaks = Dims(low - std::min<int64_t>(low - loop.breaks.begin(), kept),
                     high + std::min<int64_t>(loop.breaks.end() - high, kept));
}

}  // namespace

void Cut(const LoopDraft& draft, Loop& loop, const IndexExpr& variable, bool only_between_arrays) {
  for (const Footprint::Border& border : draft.footprint.borders) {
    if (only_between_arrays && !border.between_arrays) continue;
    const IndexExpr e = border.guard.expr.WithoutClamps();
    int64_t stride = LinearCoefficient(e, variable).value_or(0);
    if (stride == 0) continue;
    const IndexRange rest = (e - variable * stride).Range();
    IndexRange scaled{border.guard.bounds.lo - rest.lo, border.guard.bounds.hi - rest.hi};
    if (stride < 0) scaled = {-scaled.hi, -scaled.lo};
    stride = std::abs(stride);
    const int64_t begin = CeilDiv(scaled.lo, stride);
    const int64_t end = FloorDiv(scaled.hi, stride) + 1;
    for (int64_t point : {begin, end}) {
      if (begin < end && point > 0 && point < loop.extent) loop.breaks.push_back(point);
    }
  }
  std::ranges::sort(loop.breaks);
  loop.breaks.erase(std::unique(loop.breaks.begin(), loop.breaks.end()), loop.breaks.end());
}

// A guard that varies from lane to lane makes a gather, and one between two arrays computes both.
// The others cost a select, and are worth code only in a kernel that runs for long.
void CutAtBorders(LoopDraft& draft) {
  if (draft.footprint.borders.empty()) return;
  int64_t size = draft.footprint.size;
  // The size of an integer convolution counts a convert for each load, which is part of that.
  const bool widens = std::ranges::any_of(draft.kernel.body(), [](const Instruction* inst) {
    return inst->Is(Opcode::kConvolution) && IsInteger(inst->type());
  });
  auto cut = [&](Loop& loop) {
    const bool worthwhile =
        !draft.features.wants_small_code && size <= t::kMaxSizeToCut * (widens ? 2 : 1) &&
        loop.extent >= t::kMinExtentToCut &&
        static_cast<double>(Product(draft.problem.sizes)) * draft.footprint.work > t::kMinWorkToCut;
    Cut(draft, loop, draft.VariableOf(loop), !loop.vector && !worthwhile);
    loop.vector ? GatherRimsInVectors(draft, loop) : GatherRims(loop, size);
    size *= std::ssize(loop.breaks) + 1;
  };
  if (draft.vector != nullptr) cut(*draft.vector);
  for (auto loop = draft.loops.rbegin(); loop != draft.loops.rend(); ++loop) {
    if (!loop->vector && loop->step == 1) cut(*loop);
  }
}

}  // namespace hlocc
