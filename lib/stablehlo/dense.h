// The elements of a constant. Each function gives a scalar where the input has one value for all.
#pragma once

#include <string_view>

#include "lib/stablehlo/program.h"

namespace hlocc::stablehlo {

// From bytes of the program's source. They are shared if they are aligned.
Literal DenseOfBytes(const Program& program, const Shape& type, std::string_view bytes);
// From the digits of `"0x..."` in the program's source.
Literal DenseOfHex(const Program& program, const Shape& type, std::string_view digits);
// From what stands between the brackets of `dense<...>`.
Literal DenseOfText(const Program& program, const Shape& type, std::string_view text);

}  // namespace hlocc::stablehlo
