// How the threads of a GPU share the elements of a loop kernel.
//
// Neighbouring threads must touch neighbouring memory. If that lies along the results, a thread
// takes a vector of them. If it lies along a fold, as in the sum of each row, a group of threads
// takes one result and deals out its steps. Where the results are too few to fill the device, folds
// are dealt out in either case: within a block, and then between blocks.
#pragma once

#include "lib/analysis/kernel.h"
#include "targets/gpu/planning/gpu_device.h"

namespace hlocc {

struct ThreadPlan {
  int64_t threads = 0;       // Of a block.
  int64_t lanes = 1;         // The results that a thread, or a group, takes at once: an item.
  int64_t fold_threads = 1;  // The size of a group.
  bool along_fold = false;   // Whether a group's threads are neighbours, rather than interleaved.
  int64_t fold_lanes = 1;    // The steps that a thread takes at once.
  int64_t parts = 1;         // The groups, each in its own block, that share an item's folds.
  int64_t unroll = 1;        // The items, or vectors of steps, of which a thread may have copies.

  bool SharesFolds() const { return fold_threads > 1 || parts > 1; }
  int64_t groups() const { return threads / fold_threads; }  // In a block.
};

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
};

ThreadPlan PlanThreads(const Kernel& kernel, const GpuDevice& device, const ThreadProblem& problem);

// The plan that combines the partial results which `plan` leaves for `count` results.
ThreadPlan PlanMerger(const ThreadPlan& plan, int64_t count);

}  // namespace hlocc
