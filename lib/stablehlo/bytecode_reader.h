// Reads portable StableHLO: MLIR bytecode whose ops are those of the versioned dialect, VHLO.
#pragma once

#include <string_view>

#include "lib/stablehlo/program.h"

namespace hlocc::stablehlo {

inline constexpr std::string_view kBytecodeMagic = "ML\xEFR";

// Fills `program` from `bytes`, a part of its source.
void ReadBytecode(Program& program, std::string_view bytes);

}  // namespace hlocc::stablehlo
