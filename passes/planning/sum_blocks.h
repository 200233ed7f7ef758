// Each addition to a float total rounds it, by up to 2^-24 in f32. One total that takes every term
// therefore drifts in proportion to their number, and stops growing at 2^24 of them. So a long sum
// adds up a block of terms from zero, then a block of such sums, and so on:
//
//   for each 8 x 64 terms:  a = 0;  for each 64 of them:  b = 0;  b += each term;  a += b;  total
//   += a
//
// What counts is how many roundings lie between a term and the result. The limits below keep that
// under 167 for a reduction and 1,677 for the rest, which is a relative error of 1e-5 and 1e-4 for
// terms of one sign, with room for what combines lanes, threads and parts afterwards.
#pragma once

#include "lib/ir/loop_nest.h"

namespace hlocc {

struct SumLimits {
  int64_t terms;  // That the innermost total takes.
  int64_t above;  // The additions of all the other levels together, up to 10^9 terms.
};

// A reduction may be followed by a second, over its parts.
inline constexpr SumLimits kReductionLimits = {.terms = 64, .above = 31};
// For a running sum, which a GPU passes through twice, and a product that runs as plain loops.
inline constexpr SumLimits kLooseSumLimits = {.terms = 512, .above = 255};
// A tile of a matrix product leaves its registers at the end of a block, so those are the longest.
inline constexpr SumLimits kTileSumLimits = {.terms = 1280, .above = 255};

// Gives blocks to the loops of a nest whose every point adds a term to one total, or to its lane.
LoopNest CutIntoBlocks(LoopNest nest, SumLimits limits);

}  // namespace hlocc
