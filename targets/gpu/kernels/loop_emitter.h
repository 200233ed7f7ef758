// The elements of a loop kernel, or of a tile of one, as a thread plan deals them out.
#pragma once

#include "targets/gpu/kernels/gpu_function.h"
#include "targets/gpu/planning/thread_plan.h"

namespace hlocc {

struct LoopJob {
  GpuFunction& function;
  ElementEmitter& emitter;
  std::span<const ArrayRef> outputs;
  Region region;
  ThreadPlan plan;
  Share blocks;  // Those that share the region.

  // The results of an item.
  Index IndexOf(const IndexExpr& item) const;
};

// The plan has one part.
void EmitRegion(const LoopJob& job);

// Runs `body` for each vector of `plan.lanes` points that the threads of `team` have of a space.
void ForEachPoint(GpuFunction& f, const ThreadPlan& plan, const Dims& sizes, const Share& team,
                  absl::FunctionRef<void(const Index&)> body);

// These are for plans that share folds, and are in reduction_emitter.cc.
void EmitSharedFolds(const LoopJob& job);
void EmitFoldsInParts(GpuJob& job, const ThreadPlan& plan);

// For a plan that has a `transpose`.
void EmitTranspose(GpuJob& job);

}  // namespace hlocc
