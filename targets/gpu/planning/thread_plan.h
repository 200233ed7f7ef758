// How the threads of a GPU share the elements of a loop kernel.
//
// Neighbouring threads must touch neighbouring memory. If that lies along the results, a thread
// takes a vector of them. If it lies along a fold, as in the sum of each row, a group of threads
// takes one result and deals out its steps. Where the results are too few to fill the device, folds
// are dealt out in either case: within a block, and then between blocks.
#pragma once

#include "targets/gpu/planning/gpu_request.h"
#include "targets/gpu/planning/shared_loads.h"

namespace hlocc {

struct ThreadProblem {
  // What one point computes, and the offset at which it is stored.
  struct Work {
    std::vector<Element> elements;
    IndexExpr store;
  };

  Dims sizes;
  absl::FunctionRef<Work(IndexContext&, const Index& point)> at;
  int64_t block_threads = 0;  // If not 0, one block of this size has all the work.
  bool may_share_folds = true;
  SharedLoads shared;  // `sizes` has 1 for its rows,
  int64_t rows = 1;    // which are so many.
};

// Checks `given`, or without one chooses.
absl::StatusOr<ThreadPlan> PlanThreads(const GpuRequest& request, const ThreadProblem& problem,
                                       const std::optional<ThreadPlan>& given);

// What a plan of several parts leaves: for each fold, an array of [part, result] for each total.
struct PartialResults : WorkspaceLayout {
  PartialResults(const Kernel& kernel, const ThreadPlan& plan);

  absl::flat_hash_map<const Instruction*, std::vector<ScratchArray>> arrays;
};

// The plan that combines the partial results which `plan` leaves for `count` results.
ThreadPlan PlanMerger(const ThreadPlan& plan, int64_t count);

}  // namespace hlocc
