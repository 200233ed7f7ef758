// What scatters and select-and-scatters keep in the workspace.
#pragma once

#include "targets/gpu/planning/gpu_request.h"

namespace hlocc {

// For a scatter whose updates take turns in order. An update's turn is its position among the
// dimensions in which updates can collide, and its place is its target's position among the
// dimensions that indices choose. A table holds turns, with `turns` for none.
struct ScatterTables : WorkspaceLayout {
  ScatterTables(const Instruction& scatter, Collisions collisions);

  Dims colliding;
  Dims chosen;
  int64_t turns;
  bool overwrites;  // Whether the reducer gives the updates, so that only the last turn matters.

  ScratchArray owners;      // By place: the turn that applies them all.
  ScratchArray heads;       // By place: the start of a list of its turns, in any order,
  ScratchArray links;       // which goes on here.
  ScratchArray successors;  // By turn: the next one at its place.
};

// The element that each window selects.
inline ScratchArray SelectedElements(const Instruction& select_and_scatter) {
  return {Shape(ElementType::kS32, select_and_scatter.operand(1)->dims())};
}

}  // namespace hlocc
