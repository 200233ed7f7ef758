// Joins the IR of several functions, so that one object has one copy of the constants they share.
#pragma once

#include <span>
#include <vector>

#include "targets/cpu/program_builder.h"

namespace hlocc {

using ProgramGroup = std::vector<ProgramIr*>;

// The smallest groups such that no two have a sizable constant in common. As members of a static
// library, they let a linker leave out what a program does not call.
std::vector<ProgramGroup> GroupByConstants(std::span<ProgramIr> programs, const ConstantPool& pool);

// Moves the IR of all into that of the first, and returns the blocks of `pool` that it declares.
std::vector<DataBlock> JoinPrograms(const ProgramGroup& group, const ConstantPool& pool);

}  // namespace hlocc
