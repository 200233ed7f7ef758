#include "passes/planning/sum_blocks.h"

#include <algorithm>

namespace hlocc {
namespace {

// How many blocks make one of the next level: as many as the limit allows, for the least code.
int64_t ChooseRadix(int64_t blocks, int64_t most_additions) {
  constexpr int64_t kSmallest = 4;
  for (int64_t radix = most_additions + 1; radix > kSmallest; radix /= 2) {
    int64_t additions = 0;
    for (int64_t left = blocks; left > 1; left = CeilDiv(left, radix)) {
      additions += std::min(left, radix) - 1;
    }
    if (additions <= most_additions) return radix;
  }
  return kSmallest;
}

}  // namespace

LoopNest CutIntoBlocks(LoopNest nest, SumLimits limits) {
  int64_t taken = 1;  // What the innermost open total takes in one iteration of the current loop.
  int64_t iterations = 1;
  for (const Loop& loop : nest.loops) {
    if (!loop.vector) taken *= loop.step;
    iterations *= loop.Iterations();
  }
  if (iterations == 0) return nest;
  const int64_t radix = ChooseRadix(CeilDiv(taken * iterations, limits.terms), limits.above);
  int64_t room = limits.terms;
  for (auto loop = nest.loops.rbegin(); loop != nest.loops.rend(); ++loop) {
    int64_t length = 1;
    while (taken * CeilDiv(loop->Iterations(), length) > room) {
      length *= std::max<int64_t>(room / taken, 1);
      loop->blocks.push_back(length);
      taken = 1;
      room = radix;
    }
    taken *= CeilDiv(loop->Iterations(), length);
  }
  return nest;
}

}  // namespace hlocc
