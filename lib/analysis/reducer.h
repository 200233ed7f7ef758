// What the computation of a fold allows a code generator to do.
#pragma once

#include <optional>
#include <vector>

#include "lib/ir/module.h"

namespace hlocc {

// If result i of `reducer` is one commutative and associative op on its own two parameters, for
// every i: those ops.
std::optional<std::vector<Opcode>> SimpleReducerOps(const Computation& reducer);

// The value that leaves any other unchanged under one of those ops. Not for narrow floats, some of
// which have none.
Literal IdentityOf(Opcode opcode, ElementType type);

// Whether a float result of `reducer` is computed, rather than chosen among its parameters, in a
// way that would mean the same in a wider type. That of a compensated sum would not.
bool RoundsTotals(const Computation& reducer);
// Whether `type` is that of a float result, or its real or complex counterpart. To keep totals
// wider is to widen all values of these types.
bool IsTypeOfTotal(const Computation& reducer, ElementType type);

// If `reduce` is like an arg-max, in that it only chooses between elements and one of its inputs
// is their position: the number of that input. Partial results can then be put back in order.
std::optional<int64_t> PositionInput(const Instruction& reduce);

// Whether the steps of a fold may be dealt out to lanes, whose partial results are then combined.
bool CanFoldAcrossLanes(const Instruction& fold);

// A reduce-window whose windows are the prefixes, or the suffixes, of one dimension.
struct Cumulative {
  int64_t dimension;
  bool reversed;
};
std::optional<Cumulative> MatchCumulative(const Instruction& inst);

// The type in which a dot or convolution sums its products.
ElementType AccumulatorType(const Instruction& product);
// The types in which any fold keeps its totals. Narrow floats are summed in a wider one.
std::vector<ElementType> TotalTypes(const Instruction& fold);
// Whether a total is a sum that rounds, and so needs blocks.
bool Drifts(const Instruction& fold);

}  // namespace hlocc
