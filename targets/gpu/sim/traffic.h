// What an access would cost on a card. Every lane of `mask` asks for `size` aligned bytes.
#pragma once

#include <array>
#include <cstdint>

#include "targets/gpu/sim/program.h"
#include "targets/gpu/sim/simulator.h"

namespace hlocc::sim {

using Offsets = std::array<uint32_t, kLanes>;  // Into one allocation or variable.

// Global memory moves in sectors of 32 bytes, through a direct-mapped cache of 128 KiB, which is
// about what one multiprocessor has.
class GlobalTraffic {
 public:
  // The offsets are from `base`, which starts a sector.
  void Count(uint64_t base, const Offsets& offsets, Mask mask, int size, bool is_store,
             Counters& counters);

 private:
  bool Misses(uint64_t sector, bool is_store);

  // An entry's lowest bit says that the sector is written, and so has been counted as going out.
  std::array<uint64_t, 4096> cache_ = {};
};

// Shared memory has 32 banks, a word wide. It serves at once as many lanes as could fill them (32,
// 16 or 8), in one pass for each different word that they want from the busiest bank.
void CountSharedAccess(const Offsets& offsets, Mask mask, int size, Counters& counters);

}  // namespace hlocc::sim
