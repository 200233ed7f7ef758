// A GPU loads several elements at once only as an aligned run of a power of two of them. The lanes
// of an offset may lie in one without being its elements in order: they may take every other one,
// or each twice, as when two nibbles share a byte.
//
// A clamp of lanes belongs to a `pad` or a `concatenate`. If its bounds fall between vectors, then
// a vector is inside them, or else nothing uses its value, and so it can move as a whole.
#pragma once

#include "lib/analysis/index_expr.h"

namespace hlocc {

struct AlignedRun {
  IndexExpr start;
  int length;
  Dims places;  // Of each lane in it.
};

// For a load from an array of `size` elements. The run lies inside it, and is at most `max_spread`
// times as long as the lanes.
std::optional<AlignedRun> FindAlignedRun(IndexContext& context, const IndexExpr& offset,
                                         int64_t size, int64_t max_spread);

}  // namespace hlocc
