#pragma once

#include "lib/ir/module.h"

namespace hlocc {

// The most complex points in a line that a target transforms at once.
using MaxFftPoints = int64_t (*)(int64_t lines, ElementType component);

// Leaves only the transforms that the target's code takes: along one dimension, of a moderate
// length with no large prime factor, which for real data is even.
absl::StatusOr<bool> DecomposeFfts(Module& module, MaxFftPoints max_points);

}  // namespace hlocc
