#pragma once

#include "lib/ir/module.h"

namespace hlocc {

// Makes a loop that adds a mostly zero array to a running sum touch only the part that is not zero.
absl::StatusOr<bool> NarrowLoopAccumulation(Module& module);
// Runs once, since the first of the two loops that it makes could be split again.
absl::StatusOr<bool> VersionLoopAccumulation(Module& module);

}  // namespace hlocc
