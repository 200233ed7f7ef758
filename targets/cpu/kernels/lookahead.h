// Asks the cache for memory a few lines at a time, while the core is busy with arithmetic.
//
// A core has few places for lines on their way. Requests that come in a burst wait for one, and
// hold up the loads behind them, so they save nothing. The same requests, spread evenly over the
// work before them, cost almost nothing.
#pragma once

#include <functional>

#include "targets/codegen/elements/array_access.h"

namespace hlocc {

// Equally long runs of neighbours in an array, which may end outside it.
struct Runs {
  ArrayRef array;
  int64_t count = 1;
  int64_t length = 1;
  std::function<IndexExpr(const IndexExpr& run)> offset;  // Of its first element.
  bool soon = false;                                      // See Prefetch.
};

// Asks for one of `shares` equal parts of the runs, or for nothing if `share` is past them.
void FetchShare(LoopBuilder& loops, const Runs& runs, const IndexExpr& share, int64_t shares);

}  // namespace hlocc
