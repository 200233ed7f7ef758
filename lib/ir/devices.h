// Arrangements of devices: the groups of a collective, and the sharding of a value.
//
// Each keeps the form in which it was given. `[1024,1024]<=[1048576]` is three numbers, and becomes
// a list only for a caller that asks for one.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "lib/ir/keywords.h"
#include "lib/ir/provenance.h"
#include "lib/ir/shape.h"
#include "lib/support/status.h"

namespace hlocc {

// An array of device ids. They are `listed`; or else they count from 0 through an array of
// `iota_sizes`, which is transposed by `iota_order`; or, with neither, simply count from 0.
struct DeviceGrid {
  int64_t count() const { return Product(sizes); }
  Dims Ids() const;  // In row-major order. Takes memory in proportion to count().
  bool operator==(const DeviceGrid&) const = default;

  Dims sizes;
  Dims listed;
  Dims iota_sizes;
  Dims iota_order;
};

// A grid with a name for each dimension.
struct Mesh {
  bool operator==(const Mesh&) const = default;

  std::vector<std::string> axis_names;
  DeviceGrid grid;
};

// The middle part of an axis that is split into `outer`, `size` and the rest; often all of it.
struct MeshAxis {
  bool operator==(const MeshAxis&) const = default;

  int64_t axis = 0;
  int64_t outer = 1;
  int64_t size = 1;
};

// The `replica_groups` of a collective. Its `mode` says what the ids count.
struct DeviceGroups {
  // The members of a group differ only along `axes`, which do not overlap.
  struct AlongAxes {
    bool operator==(const AlongAxes&) const = default;

    Mesh mesh;
    std::vector<MeshAxis> axes;
  };

  // Each group's ids. An error if a grid or a mesh has more than `limit` of them.
  absl::StatusOr<std::vector<Dims>> Lists(int64_t limit) const;
  bool operator==(const DeviceGroups&) const = default;

  // A grid has a row for each group.
  std::variant<std::vector<Dims>, DeviceGrid, AlongAxes> form;
};

// Which devices hold which parts of a value.
struct Sharding {
  // The axes of a mesh along which one dimension is cut, the major one first.
  struct Dimension {
    bool operator==(const Dimension&) const = default;

    std::vector<MeshAxis> axes;
    bool is_open = false;  // A partitioner may cut it along more.
  };
  // Values with one id must be sharded the same (`shard_as`) or had better be (`shard_like`).
  struct Group {
    bool operator==(const Group&) const = default;

    int64_t id = 0;
    bool is_binding = false;
  };

  // Whether it, or that of an element, lays an array out over a grid or the axes of a mesh.
  bool IsTiled() const;
  bool operator==(const Sharding&) const = default;

  ShardingKind kind = ShardingKind::kReplicated;
  int64_t device = 0;                                   // Of kMaximal.
  PendingReduction reduction = PendingReduction::kSum;  // Of what is unreduced.

  // Of kTiled without a mesh: a dimension for each of the array's, then those that are not cuts.
  DeviceGrid tiles;
  bool last_tile_dim_replicate = false;
  std::vector<ShardingKind> last_tile_dims;

  // The named form. Of kTiled, it has a Dimension for each of the array's.
  std::optional<Mesh> mesh;
  std::vector<Dimension> dimensions;
  std::vector<MeshAxis> replicated_axes;
  std::vector<MeshAxis> unreduced_axes;
  std::vector<MeshAxis> manual_axes;

  std::optional<Group> group;
  std::vector<Provenance> metadata;
  std::vector<Sharding> elements;  // Of kTuple: one for each leaf, however deep.
};

}  // namespace hlocc
