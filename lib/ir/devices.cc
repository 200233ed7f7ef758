#include "lib/ir/devices.h"

#include <algorithm>
#include <utility>

namespace hlocc {
namespace {

// Gives `offsets` a new minor dimension.
void AddDimension(Dims& offsets, int64_t size, int64_t stride) {
  if (size == 1) return;
  for (const int64_t start : std::exchange(offsets, {})) {
    for (int64_t i = 0; i < size; ++i) offsets.push_back(start + i * stride);
  }
}

std::vector<Dims> Rows(const DeviceGrid& grid) {
  const Dims ids = grid.Ids();
  std::vector<Dims> rows;
  for (const int64_t* id = ids.begin(); id != ids.end(); id += grid.sizes[1]) {
    rows.emplace_back(id, id + grid.sizes[1]);
  }
  return rows;
}

std::vector<Dims> Along(const DeviceGrid& grid, const std::vector<MeshAxis>& axes) {
  const Dims strides = RowMajorStrides(grid.sizes);
  Dims offsets = {0};  // From the first member of a group to each.
  for (const auto& [axis, outer, size] : axes) {
    AddDimension(offsets, size, strides[axis] * (grid.sizes[axis] / outer / size));
  }
  const Dims ids = grid.Ids();
  std::vector<Dims> groups;
  std::vector<bool> taken(ids.size());
  for (int64_t first = 0; first < std::ssize(ids); ++first) {
    if (taken[first]) continue;
    Dims& group = groups.emplace_back();
    for (const int64_t offset : offsets) {
      taken[first + offset] = true;
      group.push_back(ids[first + offset]);
    }
  }
  return groups;
}

}  // namespace

Dims DeviceGrid::Ids() const {
  if (!listed.empty()) return listed;
  if (iota_sizes.empty()) return Iota(count());
  const Dims strides = RowMajorStrides(iota_sizes);
  Dims ids = {0};
  for (const int64_t dim : iota_order) AddDimension(ids, iota_sizes[dim], strides[dim]);
  return ids;
}

absl::StatusOr<std::vector<Dims>> DeviceGroups::Lists(int64_t limit) const {
  if (const auto* lists = std::get_if<std::vector<Dims>>(&form)) return *lists;
  const auto* along = std::get_if<AlongAxes>(&form);
  const DeviceGrid& grid = along != nullptr ? along->mesh.grid : std::get<DeviceGrid>(form);
  if (grid.count() > limit) {
    return LimitError("replica_groups has {} devices, but the limit is {}", grid.count(), limit);
  }
  return along != nullptr ? Along(grid, along->axes) : Rows(grid);
}

bool Sharding::IsTiled() const {
  return kind == ShardingKind::kTiled || std::ranges::any_of(elements, &Sharding::IsTiled);
}

}  // namespace hlocc
