// Moves groups of instructions into fusions.
#pragma once

#include <vector>

#include "lib/ir/kernel_plan.h"
#include "lib/ir/module.h"

namespace hlocc {

struct FusionGroup {
  // Operands first. The fusion takes the place of the last. An instruction may be a
  // member of several groups, and is then copied into each.
  std::vector<Instruction*> members;
  // The members that the fusion replaces. Their other users must come after its place.
  std::vector<Instruction*> outputs;
  FusionKind kind = FusionKind::kLoop;
  KernelPlan plan;
};

// Appends a fusion of the group to the computation, and replaces nothing.
Instruction* AddFusion(Computation& computation, const FusionGroup& group);

// Members that nothing outside their groups uses are left behind as dead code.
void OutlineFusions(Computation& computation, const std::vector<FusionGroup>& groups);

}  // namespace hlocc
