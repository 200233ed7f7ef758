// Lays code out so that lanes which part come together again.
//
// Of the groups of lanes in a warp, the scheduler always runs the one that is furthest behind. That
// rejoins them as early as can be if every block comes after those that lead to it, a loop's exits
// come after all of its body, and a function comes before its callers. Compilers promise no such
// layout, so it is made here.
#pragma once

#include <span>
#include <vector>

#include "targets/gpu/sim/program.h"

namespace hlocc::sim {

// Reorders the code of a function. The targets of branches are labels before, and indices after.
void OrderBlocks(std::vector<Instruction>& code, std::span<const int> labels);

// Joins the functions into `program.code`, and gives each what its callees need.
void Link(Program& program);

}  // namespace hlocc::sim
