// The rule that tells a build system which files an output was made from.
//
// Make and Ninja read the same file by different grammars, and where one misreads a name, it
// silently never rebuilds. So a name is written in a way that both take, or refused.
#pragma once

#include <span>
#include <string>

#include "lib/support/status.h"

namespace hlocc {

absl::StatusOr<std::string> DepfileRule(const std::string& target,
                                        std::span<const std::string> prerequisites);

}  // namespace hlocc
