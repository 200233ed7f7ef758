#pragma once

#include "lib/ir/module.h"

namespace hlocc {

// Computes cholesky and triangular-solve of narrow floats in f32, for which there are routines.
absl::StatusOr<bool> WidenFactorizations(Module& module);

}  // namespace hlocc
