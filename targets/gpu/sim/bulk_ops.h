// The forms of `cp` and `fence` that belong to Hopper's copy engine.
#pragma once

#include "targets/gpu/sim/decoder.h"

namespace hlocc::sim {

// The rest of `cp.async.bulk`.
void DecodeBulkCopy(Decoder& d);
// The rest of `fence.proxy.tensormap::generic`.
void DecodeTensorMapFence(Decoder& d);

}  // namespace hlocc::sim
