// Reads StableHLO and CHLO text, in the ops' own syntax and in MLIR's generic one.
#pragma once

#include <string_view>

#include "lib/stablehlo/program.h"

namespace hlocc::stablehlo {

// Whether it starts as MLIR does, after any comments.
bool IsMlirText(std::string_view text);

// Fills `program` from its source.
void ReadText(Program& program);

}  // namespace hlocc::stablehlo
