// Each op on arrays that are padded to their bounds, for pad_dynamic.cc.
#pragma once

#include <vector>

#include "passes/common/expansion.h"

namespace hlocc {

// An array or a token. Past its sizes an array holds arbitrary values.
struct Padded {
  explicit Padded(Instruction* array) : array(array), sizes(array->rank(), nullptr) {}
  bool is_dynamic() const { return std::ranges::any_of(sizes, std::identity()); }

  Instruction* array;
  Operands sizes;  // For each dimension, an s32 scalar within the bound, or null if it is static.
};

Shape StaticShape(const Shape& shape);
Expr SizeOf(Builder& b, const Padded& x, int64_t dim);
// The array with `fill`, a scalar, past its sizes along `dims`.
Expr Masked(Builder& b, const Padded& x, const Dims& dims, Instruction* fill);

// The leaves of the result of `inst`, which stands for b.origin(). The operands are arrays, and at
// least one is dynamic unless the op is about sizes.
absl::StatusOr<std::vector<Padded>> PadOp(Builder& b, const Instruction& inst,
                                          std::vector<Padded> operands);

}  // namespace hlocc
