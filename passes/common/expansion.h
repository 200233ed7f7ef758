// What the passes that expand ops into simpler ones write their HLO with.
#pragma once

#include <vector>

#include "lib/ir/expr.h"
#include "lib/ir/rewrite.h"

namespace hlocc {

using InstructionTest = absl::FunctionRef<bool(const Instruction&)>;

// Rewrites the instructions that match, and leaves alone the computations in which none does.
// Afterwards it drops the computations that are no longer called.
absl::StatusOr<bool> ExpandIf(Module& module, InstructionTest matches, Rewriter expand);

// The type in which a formula for a float is worked out.
inline ElementType WorkingType(ElementType type, bool in_f64) {
  return in_f64 || type == ElementType::kF64 ? ElementType::kF64 : ElementType::kF32;
}

// Indices are s64.
Expr IndexConstant(Builder& b, int64_t value);
Expr IndexIota(Builder& b, const Dims& sizes, int64_t dim);
// An integer array as indices. A u64 that is too large saturates.
Expr AsIndex(Expr x);
// Stacks arrays of one shape along a new dimension.
Expr Stack(Builder& b, const Exprs& parts, int64_t dim);

// `after`, but with the sign and payload that a NaN had `before`. An element of a scatter's array
// that gets no update must keep those, through any conversion or sum.
Expr KeepNans(Expr before, Expr after);

// Zeros and tokens, in any shape.
Instruction* Zeros(Builder& b, const Shape& shape);
Exprs OperandsOf(Builder& b, const Instruction& inst);
// The arrays and tokens of a value, depth first, and the value of `shape` made of the first of
// them.
Exprs LeavesOf(Builder& b, Instruction* value);
Instruction* FromLeaves(Builder& b, const Shape& shape, std::span<const Expr> leaves);
// The elements of a tuple; any other value stands for itself.
Exprs ElementsOf(Builder& b, Instruction* value);

// Runs `body` for i = 0, ..., count - 1, and returns the final state. The body lives in another
// computation, so it gets what it only reads as `inputs`. It updates `state` in place.
using LoopBody = absl::FunctionRef<void(Builder& b, Expr i, const Exprs& inputs, Exprs& state)>;
Exprs ForLoop(Builder& b, int64_t count, const Exprs& inputs, Exprs state, LoopBody body);

}  // namespace hlocc
