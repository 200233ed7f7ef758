// A load that is strided along the vector may be contiguous along another loop. Rows of that loop
// then go side by side, so that a square is loaded in vectors and turned by shuffles.
#include <algorithm>

#include "targets/cpu/planning/loop_draft.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

int64_t SquareSide(const LoopDraft& draft, const Loop& rows, const Loop& vector) {
  return PowerOfTwoBelow(std::min({rows.extent, vector.extent, draft.native, t::kMaxSquareSide}));
}

}  // namespace

Loop* FindTransposed(LoopDraft& draft, const PointAccess& access, const Loop& vector) {
  if (access.fold >= 0) return nullptr;
  for (Loop& loop : draft.loops) {
    if (SquareSide(draft, loop, vector) >= t::kMinTransposedLanes &&
        StrideOf(access.address, draft.VariableOf(loop)) == 1)
      return &loop;
  }
  return nullptr;
}

void ChooseTransposedRows(LoopDraft& draft) {
  if (draft.vector == nullptr) return;
  for (size_t i = 0; i < draft.footprint.loads.size(); ++i) {
    const std::optional<int64_t> stride =
        StrideOf(draft.accesses[i].address, draft.VariableOf(*draft.vector));
    if (draft.accesses[i].is_iota || !stride || std::abs(*stride) <= t::kMaxStrideOfWideVectors)
      continue;
    if (Loop* rows = FindTransposed(draft, draft.accesses[i], *draft.vector)) {
      int64_t side = SquareSide(draft, *rows, *draft.vector);
      // Complex numbers are taken apart, and put together again. Each fills two lanes.
      const bool is_complex = IsComplex(draft.footprint.loads[i].source->type());
      const int64_t size = draft.footprint.size * (is_complex ? 4 : 1);
      if (is_complex) side = std::min(side, t::kMaxSquareSide / 2);
      while (side > t::kMinTransposedLanes && size * side > t::kMaxTransposedSize) side /= 2;
      if (draft.footprint.size * side > t::kMaxTransposedSize) return;
      // Where the code is small, a square is as wide as a cache line, and uses all it fetches.
      const int64_t per_line =
          t::kCacheLineBytes / ByteWidth(draft.footprint.loads[i].source->type());
      const int64_t line = std::clamp(per_line, side, std::min(2 * side, t::kMaxSquareSide));
      const bool is_large =
          draft.footprint.size <= t::kMaxWideSquareSize &&
          std::min(rows->extent, draft.vector->extent) >= t::kMinWideSquares * line &&
          Product(draft.problem.sizes) >= t::kMinWideSquareElements;
      draft.vector->step = rows->step = is_large ? line : side;
      draft.transposed_rows = rows;
      return;
    }
  }
}

// A transpose of long rows touches a new page with every load, and comes back to it only after
// the processor has forgotten where it is. So it goes a square tile at a time.
void TileTranspose(LoopDraft& draft) {
  if (draft.transposed_rows == nullptr ||
      std::min(draft.transposed_rows->extent, draft.vector->extent) <= 2 * t::kTransposeTile) {
    return;
  }
  for (Loop& loop : draft.loops) {
    if (&loop == draft.transposed_rows || &loop == draft.vector) {
      loop.tile = t::kTransposeTile;
    } else if (&loop < std::max(draft.transposed_rows, draft.vector)) {
      loop.tile = loop.step;
    }
  }
}

}  // namespace hlocc
