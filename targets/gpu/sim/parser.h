#pragma once

#include "targets/gpu/sim/memory.h"
#include "targets/gpu/sim/program.h"

namespace hlocc::sim {

// Decodes and links `program.text`, and allocates its variables in `memory`. Those that it has
// allocated are in `program.globals` even if it throws.
void ParseProgram(Program& program, DeviceMemory& memory);

}  // namespace hlocc::sim
