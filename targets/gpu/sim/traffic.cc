#include "targets/gpu/sim/traffic.h"

#include <algorithm>
#include <bit>

#include "targets/gpu/sim/warp.h"

namespace hlocc::sim {
namespace {

constexpr int kSectorBits = 5;
constexpr int kBankBytes = 128;  // All banks together.

// Whether a whole warp goes to neighbouring elements in order.
bool IsContiguous(const Offsets& offsets, Mask mask, uint32_t size) {
  uint32_t difference = ~mask;
  for (uint32_t lane = 0; lane < kLanes; ++lane)
    difference |= offsets[lane] - offsets[0] - lane * size;
  return difference == 0;
}

// The different values of `offset >> shift`, in order. Returns how many.
int Distinct(const Offsets& offsets, Mask mask, int shift, Offsets& values) {
  int count = 0;
  bool sorted = true;
  for (int lane : LanesOf{mask}) {
    const uint32_t value = offsets[lane] >> shift;
    if (count > 0 && value == values[count - 1]) continue;
    sorted &= count == 0 || value > values[count - 1];
    values[count++] = value;
  }
  if (sorted) return count;
  std::sort(values.begin(), values.begin() + count);
  return std::unique(values.begin(), values.begin() + count) - values.begin();
}

// A slot is the banks that one lane spans.
int Passes(const Offsets& offsets, Mask mask, int slot_bits) {
  const int slots = kBankBytes >> slot_bits;
  Offsets values;
  Mask seen = 0;
  bool conflict = false;
  for (int lane : LanesOf{mask}) {
    const uint32_t value = offsets[lane] >> slot_bits, slot = value & (slots - 1);
    conflict |= (seen >> slot & 1) && values[slot] != value;
    values[slot] = value;
    seen |= Mask{1} << slot;
  }
  if (!conflict) return 1;
  std::array<int, kLanes> wanted = {};
  const int count = Distinct(offsets, mask, slot_bits, values);
  for (int i = 0; i < count; ++i) ++wanted[values[i] & (slots - 1)];
  return *std::max_element(wanted.begin(), wanted.end());
}

}  // namespace

bool GlobalTraffic::Misses(uint64_t sector, bool is_store) {
  // So that arrays at round addresses do not all start in the same place.
  const uint64_t scrambled = sector / cache_.size() * 0x9e3779b97f4a7c15 >> 40;
  uint64_t& entry = cache_[(sector + scrambled) % cache_.size()];
  if (entry >> 1 == sector && (!is_store || (entry & 1) != 0)) return false;
  entry = sector << 1 | is_store;
  return true;
}

void GlobalTraffic::Count(uint64_t base, const Offsets& offsets, Mask mask, int size, bool is_store,
                          Counters& counters) {
  int count = kLanes, moved = 0, missed = 0;
  auto move = [&](uint32_t sector) {
    ++moved;
    missed += Misses((base >> kSectorBits) + sector, is_store);
  };
  if (IsContiguous(offsets, mask, size)) {
    for (uint32_t i = offsets[0] >> kSectorBits; i <= offsets.back() >> kSectorBits; ++i) move(i);
  } else {
    Offsets values;
    count = Distinct(offsets, mask, 0, values);
    for (int i = 0; i < count; ++i) {
      if (i == 0 || (values[i] ^ values[i - 1]) >> kSectorBits) move(values[i] >> kSectorBits);
    }
  }
  counters.global_bytes_used += int64_t{count} * size;
  counters.global_bytes_moved += moved << kSectorBits;
  counters.global_bytes_missed += missed << kSectorBits;
}

void CountSharedAccess(const Offsets& offsets, Mask mask, int size, Counters& counters) {
  ++counters.shared_accesses;
  if (IsContiguous(offsets, mask, size)) return;
  const int slot_bits = std::countr_zero<unsigned>(std::max(size, 4)),
            lanes = kBankBytes >> slot_bits;
  for (int first = 0; first < kLanes; first += lanes) {
    counters.bank_conflicts +=
        Passes(offsets, mask & kAllLanes >> (kLanes - lanes) << first, slot_bits) - 1;
  }
}

}  // namespace hlocc::sim
