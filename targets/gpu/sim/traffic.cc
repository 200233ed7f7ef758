#include "targets/gpu/sim/traffic.h"

#include <algorithm>
#include <bit>

#include "targets/gpu/sim/warp.h"

namespace hlocc::sim {
namespace {

constexpr int kSectorBits = 5;
constexpr int kBankBytes = 128;  // All banks together.

// The different values of `address >> shift`, in order. Returns how many.
int Distinct(const Addresses& addresses, Mask mask, int shift, Addresses& values) {
  int count = 0;
  bool sorted = true;
  for (int lane : LanesOf{mask}) {
    const uint64_t value = addresses[lane] >> shift;
    if (count > 0 && value == values[count - 1]) continue;
    sorted &= count == 0 || value > values[count - 1];
    values[count++] = value;
  }
  if (sorted) return count;
  std::sort(values.begin(), values.begin() + count);
  return std::unique(values.begin(), values.begin() + count) - values.begin();
}

// So that arrays at round addresses do not all start in the same place of the cache.
uint64_t Scramble(uint64_t x) { return x * 0x9e3779b97f4a7c15 >> 40; }

// A slot is the banks that one lane spans.
int Passes(const Addresses& addresses, Mask mask, int slot_bits) {
  const int slots = kBankBytes >> slot_bits;
  Addresses values;
  Mask seen = 0;
  bool conflict = false;
  for (int lane : LanesOf{mask}) {
    const uint64_t value = addresses[lane] >> slot_bits, slot = value & (slots - 1);
    conflict |= (seen >> slot & 1) && values[slot] != value;
    values[slot] = value;
    seen |= Mask{1} << slot;
  }
  if (!conflict) return 1;
  std::array<int, kLanes> wanted = {};
  const int count = Distinct(addresses, mask, slot_bits, values);
  for (int i = 0; i < count; ++i) ++wanted[values[i] & (slots - 1)];
  return *std::max_element(wanted.begin(), wanted.end());
}

}  // namespace

void CountGlobalAccess(const Addresses& addresses, Mask mask, int size, bool is_store,
                       SectorCache& cache, Counters& counters) {
  Addresses values;
  const int count = Distinct(addresses, mask, 0, values);
  counters.global_bytes_used += int64_t{count} * size;
  for (int i = 0; i < count; ++i) {
    const uint64_t sector = values[i] >> kSectorBits;
    if (i > 0 && sector == values[i - 1] >> kSectorBits) continue;
    counters.global_bytes_moved += 1 << kSectorBits;
    // An entry's lowest bit says that the sector is written, and so has been counted as going out.
    uint64_t& entry = cache[(sector + Scramble(sector / cache.size())) % cache.size()];
    if (entry >> 1 == sector && (!is_store || (entry & 1) != 0)) continue;
    entry = sector << 1 | is_store;
    counters.global_bytes_missed += 1 << kSectorBits;
  }
}

void CountSharedAccess(const Addresses& addresses, Mask mask, int size, Counters& counters) {
  ++counters.shared_accesses;
  const int slot_bits = std::countr_zero<unsigned>(std::max(size, 4)),
            lanes = kBankBytes >> slot_bits;
  for (int first = 0; first < kLanes; first += lanes) {
    counters.bank_conflicts +=
        Passes(addresses, mask & kAllLanes >> (kLanes - lanes) << first, slot_bits) - 1;
  }
}

}  // namespace hlocc::sim
