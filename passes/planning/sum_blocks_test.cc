#include "passes/planning/sum_blocks.h"

#include "lib/support/testing.h"

namespace hlocc {
namespace {

// The most additions between a term and the result. The first to each total is exact.
int64_t Roundings(const LoopNest& nest) {
  int64_t roundings = 0;
  int64_t taken = 1;
  for (auto loop = nest.loops.rbegin(); loop != nest.loops.rend(); ++loop) {
    int64_t inner = 1;
    for (int64_t length : loop->blocks) {
      REQUIRE(length % inner == 0);
      roundings += std::exchange(taken, 1) * (length / inner) - 1;
      inner = length;
    }
    taken *= CeilDiv(loop->extent, inner);
  }
  return roundings + taken - 1;
}

TEST_CASE("a short sum has no blocks") {
  const LoopNest nest = LoopNest::Plain({4, 16});
  CHECK(CutIntoBlocks(nest, kReductionLimits) == nest);
}

TEST_CASE("lanes share the terms, and copies of a body do not") {
  LoopNest nest{{2048}, {{.dims = {0}, .extent = 2048, .step = 32, .vector = true}}};
  CHECK(CutIntoBlocks(nest, kReductionLimits) == nest);
  nest.loops[0].vector = false;
  CHECK(CutIntoBlocks(nest, kReductionLimits).loops[0].blocks == Dims{2});
}

TEST_CASE("blocks keep the limits at any length, however it is split among loops") {
  const SumLimits limits = GENERATE(kReductionLimits, kLooseSumLimits, kTileSumLimits);
  // The smallest radix passes the limit a little for a reduction of 10^8 terms in one lane, which
  // then has no lanes to combine.
  constexpr int64_t kLaneRoundings = 6;
  int64_t most = 0;
  for (int64_t terms = 2; terms <= 1'000'000'007; terms += terms / 7 + 1) {
    for (int64_t inner : {1, 2, 3, 7, 33, 65, 224, 1009}) {
      for (int64_t middle : {1, 3, 5, 331}) {
        if (inner * middle > terms) continue;
        const LoopNest nest = LoopNest::Plain({terms / inner / middle, middle, inner});
        most = std::max(most, Roundings(CutIntoBlocks(nest, limits)));
      }
    }
  }
  CHECK(most <= limits.terms + limits.above + kLaneRoundings);
}

}  // namespace
}  // namespace hlocc
