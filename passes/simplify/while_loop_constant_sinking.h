// For a target that stores equal constants once, and lays them out for what reads them.
#pragma once

#include "lib/ir/module.h"

namespace hlocc {

// SinkLoopConstants (optimization.h), for constants of any size.
absl::StatusOr<bool> SinkLoopWeights(Module& module);

}  // namespace hlocc
