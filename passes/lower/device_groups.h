// Which devices take part in a collective. A device's number is replica * partitions + partition.
#pragma once

#include <vector>

#include "lib/ir/module.h"

namespace hlocc {

// The groups of a collective, each in its own order. No device is in two, but some may be in none.
absl::StatusOr<std::vector<Dims>> GroupsOf(const Instruction& inst);

// For each device, the one that it sends to and the one that it receives from, or -1.
struct Peers {
  Dims targets;
  Dims sources;
};
// Of a collective-permute, a send or a recv.
absl::StatusOr<Peers> DevicePeers(const Instruction& inst);

}  // namespace hlocc
