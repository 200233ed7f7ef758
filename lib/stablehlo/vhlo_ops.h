// The versions of ops that portable bytecode may hold, such as `vhlo.gather_v2`.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace hlocc::stablehlo {

// The names of an op's attributes, which bytecode leaves out: it gives their values alone, in
// alphabetical order of these. Nothing for an op or a version that is unknown.
std::optional<std::vector<std::string_view>> PropertiesOf(std::string_view dialect,
                                                          std::string_view op);

// Whether `op`, such as `cholesky`, has versions, and none of them has that attribute.
bool LacksProperty(std::string_view op, std::string_view name);

}  // namespace hlocc::stablehlo
