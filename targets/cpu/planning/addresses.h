// What the planners of loops and products ask about the addresses that a kernel touches.
#pragma once

#include "targets/cpu/planning/cpu_request.h"

namespace hlocc {

// The coefficient of `variable`, unless it also stands inside an atom.
std::optional<int64_t> LinearCoefficient(const IndexExpr& e, const IndexExpr& variable);

// How far `address` moves when `variable` goes up by one, if that is always the same.
std::optional<int64_t> StrideOf(const IndexExpr& address, const IndexExpr& variable);

// Whether the parameters and constants of a computation are too large to stay in the caches.
bool ReadsMemory(const Computation& computation, const CpuFeatures& features);

// Notes the operand that `load` walks down, if it is worth fetching ahead.
void AddStream(const CpuRequest& request, const Footprint::Load& load, Dims& streams);

// Whether an iota or a guard depends on `variable`, as where the fields of a word are unpacked.
bool PicksFields(const Footprint& footprint, const IndexExpr& variable);

// A scalar loop for each run of dimensions that every one of `addresses` walks as one.
std::vector<Loop> MergeDimensions(const Dims& sizes, const Index& variables,
                                  std::span<const IndexExpr> addresses);

}  // namespace hlocc
