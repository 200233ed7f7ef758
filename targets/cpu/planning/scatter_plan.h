// A scatter walks its indices, and the window of each that fits.
//
// Indices are read and tested a vector at a time, with their updates if each is one element, and
// those that fit are then applied in order. Tasks never meet at an element. They share a loop along
// which updates cannot collide, or else each worker looks at all the indices and applies those in
// its own range of the array. Either way, the result is that of one thread.
#pragma once

#include "passes/planning/scatter_geometry.h"
#include "targets/cpu/planning/cpu_request.h"

namespace hlocc {

// What follows from a scatter's plan.
struct ScatterLayout : WorkerLayout {
  ScatterLayout(const Instruction& scatter, const KernelPlan& plan);

  LoopNest positions;  // The outer loops, with the plan's lanes in the last,
  LoopNest window;     // and those inside them, which stay in one window.
  // What waits while the lanes take turns: how far each window is moved, and then each update.
  std::vector<ScratchArray> lanes;
  bool merges_runs = false;  // Whether neighbours for the same element may be combined first.
};

}  // namespace hlocc
