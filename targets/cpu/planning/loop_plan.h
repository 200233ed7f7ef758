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

}  // namespace hlocc
