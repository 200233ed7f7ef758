// Chooses the loops of a kernel from the addresses that it touches: which dimensions merge, which
// loop is the vector and how wide, where loops are cut at borders, and which rows go together.
#pragma once

#include <functional>

#include "targets/cpu/planning/cpu_request.h"

namespace hlocc {

// What one point of an iteration space computes, and the offsets at which it stores.
struct PointWork {
  std::vector<Element> elements;
  std::vector<IndexExpr> stores;
};

struct LoopProblem {
  Dims sizes;
  std::function<PointWork(IndexContext&, const Index&)> at;
  Dims scalar_dims;   // Those that may not be the vector.
  int64_t tasks = 1;  // How many shares the loops must allow.
};

// Fills in `loops`, whose sizes are the problem's or a reshape of them, and `folds`.
absl::Status PlanLoops(const CpuRequest& request, const LoopProblem& problem, KernelPlan& plan);

// How far `address` moves when `variable` goes up by one, if that is always the same.
std::optional<int64_t> StrideOf(const IndexExpr& address, const IndexExpr& variable);

// Notes the operand that `load` walks down, if it is worth fetching ahead: if the arrays that the
// kernel's computation reads are too large to stay in the caches.
void AddStream(const Kernel& kernel, const Footprint::Load& load, const CpuFeatures& features,
               Dims& streams);

// Whether an iota or a guard depends on `variable`, as where the fields of a word are unpacked.
bool PicksFields(const Footprint& footprint, const IndexExpr& variable);

// A scalar loop for each run of dimensions that every one of `addresses` walks as one.
std::vector<Loop> MergeDimensions(const Dims& sizes, const Index& variables,
                                  std::span<const IndexExpr> addresses);

}  // namespace hlocc
