#include "passes/planning/region.h"

namespace hlocc {

Region Region::OfTile(const Dims& sizes, const Dims& dims, const Dims& tiles, const Index& tile) {
  Region region{Index(sizes.size()), sizes};
  for (size_t i = 0; i < dims.size(); ++i) {
    region.sizes[dims[i]] /= tiles[i];
    region.origin[dims[i]] = tile[i] * region.sizes[dims[i]];
  }
  return region;
}

Index Region::At(Index point) const {
  for (size_t i = 0; i < origin.size(); ++i) point[i] = point[i] + origin[i];
  return point;
}

Region Region::In(IndexContext& context) const {
  Region copy = *this;
  for (size_t i = 0; i < origin.size(); ++i) {
    if (origin[i].is_constant()) continue;
    copy.origin[i] = context.Variable({0, origin[i].Range().hi / sizes[i]}) * sizes[i];
  }
  return copy;
}

Dims Collapse(Dims sizes, const Dims& dims) {
  for (int64_t dim : dims) sizes[dim] = 1;
  return sizes;
}

}  // namespace hlocc
