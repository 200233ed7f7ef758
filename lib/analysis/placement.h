// How an array is shared out among devices.
//
// The devices form a grid. It has a dimension for each of the array's, along which they hold
// consecutive blocks; then one along which they hold terms of a sum; and a last one of copies.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <vector>

#include "lib/ir/devices.h"
#include "lib/ir/module.h"

namespace hlocc {

class Placement {
 public:
  Placement() = default;  // Every device has all of the array.
  // `devices` fills a grid of `sizes` in row-major order.
  Placement(Dims sizes, Dims devices);
  // Nothing for a sharding that is not a grid of `device_count` over an array of that rank.
  static std::optional<Placement> Of(const Sharding& sharding, int64_t rank, int64_t device_count);

  bool is_whole() const { return sizes_.empty(); }
  const Dims& sizes() const { return sizes_; }
  const Dims& devices() const { return devices_; }
  int64_t cuts(int64_t dimension) const { return is_whole() ? 1 : sizes_[dimension]; }
  int64_t terms() const { return is_whole() ? 1 : sizes_[sizes_.size() - 2]; }

  // The devices that differ only along one dimension of the grid, in their order along it.
  std::vector<Dims> Groups(int64_t dimension) const;
  // For each device, its position along one dimension of the grid.
  Dims Positions(int64_t dimension) const;

  bool Divides(const Shape& array) const;
  Shape BlockOf(const Shape& array) const;  // With the array's layout.

  bool operator==(const Placement&) const = default;

 private:
  Dims sizes_;
  Dims devices_;
};

using Placements = absl::flat_hash_map<const Instruction*, Placement>;

// Where a partitioner would leave each of `values`, given some instructions' placements: a
// dimension stays cut as it passes through ops. `values` are arrays or tokens of `computation`.
std::vector<Placement> PropagatePlacements(const Computation& computation, const Placements& given,
                                           const Operands& values);

}  // namespace hlocc
