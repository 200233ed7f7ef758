#include "passes/planning/region.h"

#include <numeric>

namespace hlocc {

Index Region::At(Index point) const {
  for (size_t i = 0; i < origin.size(); ++i) point[i] = point[i] + origin[i];
  return point;
}

Region Region::In(IndexContext& context) const {
  Region copy = *this;
  for (size_t i = 0; i < origin.size(); ++i) {
    if (origin[i].is_constant()) continue;
    int64_t multiple = origin[i].constant();
    for (const IndexExpr::Term& term : origin[i].terms())
      multiple = std::gcd(multiple, term.coefficient);
    copy.origin[i] = context.Variable({0, origin[i].Range().hi / multiple}) * multiple;
  }
  return copy;
}

Dims Collapse(Dims sizes, const Dims& dims) {
  for (int64_t dim : dims) sizes[dim] = 1;
  return sizes;
}

}  // namespace hlocc
