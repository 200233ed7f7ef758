// The rule that tells a build system which files an output was made from.
//
// Make and Ninja read the same file by different grammars. A name is written in a way that both
// take if there is one, and is refused only if neither could read it. Where Ninja misreads a name
// it rebuilds every time, but Make may silently never rebuild, so under Make that gets a warning.
#pragma once

#include <span>
#include <string>

#include "lib/support/status.h"

namespace hlocc {

absl::StatusOr<std::string> DepfileRule(const std::string& target,
                                        std::span<const std::string> prerequisites);

}  // namespace hlocc
