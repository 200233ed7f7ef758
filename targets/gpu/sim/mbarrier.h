// What copies need of mbarriers.
#pragma once

#include "targets/gpu/sim/decoder.h"

namespace hlocc::sim {

// The one at a lane's generic address. Traps unless it has been initialized.
Mbarrier& MbarrierAt(Warp& warp, Row address, int lane);

// What a copy that it tracks stamps on the bytes that it writes.
Stamp CopyStamp(const Block& block, const Mbarrier& barrier);

// A bulk copy that `warp` issued has brought so many bytes.
void CompleteBytes(Warp& warp, Mbarrier& barrier, int64_t bytes, int lane);

// The rest of `cp.async.mbarrier.arrive`.
void DecodeCopyArrival(Decoder& d);

}  // namespace hlocc::sim
