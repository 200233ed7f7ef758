// What a target's planner is asked: to complete the plan of one kernel.
//
// A planner fills in the parts of the plan that its kind of kernel has. It takes each that `given`
// states, and returns an error if its emitter could not obey it. The others it chooses.
#pragma once

#include "lib/ir/kernel_plan.h"
#include "passes/planning/kernel_kind.h"
#include "passes/planning/region.h"

namespace hlocc {

struct PlanRequest {
  const Kernel& kernel;
  const KernelPlan& given;
  const KernelPlan* fusion = nullptr;  // That of the tile fusion around it.
  std::optional<Region> tile;          // Any one of those tiles.
  bool is_carried = false;             // Whether the last loop of those cuts its depth.

  Region RegionOf(const Dims& sizes) const { return tile.value_or(Region{{}, sizes}); }
};

// An array in the memory that a kernel has to itself while it runs.
struct ScratchArray {
  Shape shape;
  int64_t offset = 0;
};

// Places such arrays one after another.
template <int64_t kAlignment>
struct ScratchLayout {
  int64_t scratch_bytes = 0;

  ScratchArray Reserve(Shape shape) {
    const int64_t end = scratch_bytes + RoundUp(shape.byte_size(), kAlignment);
    return {std::move(shape), std::exchange(scratch_bytes, end)};
  }
};

}  // namespace hlocc
