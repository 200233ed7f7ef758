// The two loops that a program supplies to the sorts of routines/vector_sort.cc, which says what
// they must do.
#pragma once

#include "targets/codegen/arithmetic/lanes.h"
#include "targets/cpu/planning/sort_plan.h"

namespace hlocc {

struct SortLoops {
  const lanes::Context& context;
  const SortPlan& plan;
  // For a vector of items, unsigned integers of the same size, whose top `key_bytes` order them.
  absl::FunctionRef<lanes::Lanes(lanes::Lanes)> key_of;

  llvm::Function* DefineKeys() const;
  llvm::Function* DefineSplit() const;
};

}  // namespace hlocc
