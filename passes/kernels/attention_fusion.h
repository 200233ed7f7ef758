// Makes attention, and its gradient, kernels that never store the scores.
//
// Where a program only folds a matrix of scores away (score_space.h), each fold can be a sweep
// along that matrix which computes it again from the queries and keys, and only a few numbers for
// each row pass from one sweep to the next. Folds along the same side share a sweep if neither
// needs the other. So jax.nn.dot_product_attention and its gradient become
//
//   for each query:  the maximum, and the sum of exponentials, rescaled as the maximum grows
//   for each query:  the output, from weights that are divided and rounded as the program says
//   for each query:  the sum of the weights times their gradients
//   for each query:  the gradient of q
//   for each key:    the gradients of k and v
//
// Every value keeps its bits. Under --fp=fast, weights may instead be rounded before they are
// divided, and so the first two sweeps are one.
#pragma once

#include <absl/functional/function_ref.h>

#include <span>

#include "lib/compiler/options.h"
#include "lib/ir/module.h"

namespace hlocc {

struct SweepSizes {
  int64_t batches;
  int64_t rows;
  int64_t keys;
  bool waits;      // For the result of a fold whose sweep it cannot share.
  bool is_masked;  // By a choice that differs from row to row, and from key to key.
};

struct AttentionTarget {
  // Whether its kernels can run a dot on operands of this type, and with vectors so wide.
  absl::FunctionRef<bool(const Instruction& dot, ElementType type, int64_t width)> multiplies;
  // Whether a sweep for each of these folds is quicker than to store their scores.
  absl::FunctionRef<bool(std::span<const SweepSizes>)> pays;
  int64_t max_product_width;  // Of all the products in one sweep.
  FpMode fp;
};

absl::StatusOr<bool> FuseAttention(Module& module, const AttentionTarget& target);

// Takes apart each such kernel for which `runs` gives an error, unless its plan binds.
absl::StatusOr<bool> LegalizeAttention(Module& module,
                                       absl::FunctionRef<absl::Status(const Instruction&)> runs);

}  // namespace hlocc
