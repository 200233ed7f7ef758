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
  SharedLoads shared;

  // Those of the region that threads divide among them: it has only the first of the shared rows.
  Dims Sizes() const { return Collapse(region.sizes, shared.rows); }
};

// The plan has one part.
void EmitRegion(const LoopJob& job);

// Runs `body` on the vectors of `plan.lanes` points that the threads of `team` have of a space, up
// to `plan.unroll` of them at a time.
void ForEachPoint(GpuFunction& f, const ThreadPlan& plan, const Dims& sizes, const Share& team,
                  absl::FunctionRef<void(std::span<const Index>)> body);

// These are for plans that share folds, and are in reduction_emitter.cc.
void EmitSharedFolds(const LoopJob& job);
void EmitFoldsInParts(GpuJob& job, const ThreadPlan& plan);

// For a plan that has a `transpose`.
void EmitTranspose(GpuJob& job);

}  // namespace hlocc
