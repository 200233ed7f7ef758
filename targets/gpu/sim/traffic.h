// What an access would cost on a card. Every lane of `mask` asks for `size` aligned bytes.
#pragma once

#include <array>
#include <cstdint>

#include "targets/gpu/sim/program.h"
#include "targets/gpu/sim/simulator.h"

namespace hlocc::sim {

using Addresses = std::array<uint64_t, kLanes>;

// The sectors in a direct-mapped cache of 128 KiB, about what one multiprocessor has.
using SectorCache = std::array<uint64_t, 4096>;

// Global memory moves in sectors of 32 bytes.
void CountGlobalAccess(const Addresses& addresses, Mask mask, int size, bool is_store,
                       SectorCache& cache, Counters& counters);

// Shared memory has 32 banks, a word wide. It serves at once as many lanes as could fill them (32,
// 16 or 8), in one pass for each different word that they want from the busiest bank.
void CountSharedAccess(const Addresses& addresses, Mask mask, int size, Counters& counters);

}  // namespace hlocc::sim
