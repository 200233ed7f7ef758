// What the passes that expand ops into simpler ones write their HLO with.
#pragma once

#include <vector>

#include "lib/ir/rewrite.h"

namespace hlocc {

using InstructionTest = absl::FunctionRef<bool(const Instruction&)>;

// Rewrites the instructions that match, and leaves alone the computations in which none does.
// Afterwards it drops the computations that are no longer called.
absl::StatusOr<bool> ExpandIf(Module& module, InstructionTest matches, Rewriter expand);

// An array under construction, so that an expansion reads as its formula: `(x - mean) * scale`.
// A scalar operand is broadcast, and an integer takes the other operand's type.
class Expr {
 public:
  Expr(Builder& builder, Instruction* inst) : builder_(&builder), inst_(inst) {}

  operator Instruction*() const { return inst_; }
  Instruction* operator->() const { return inst_; }

  // A scalar of this type.
  Expr Int(int64_t value) const { return With(builder_->SplatInt(Shape(inst_->type()), value)); }
  Expr Real(double value) const { return With(builder_->Splat(Shape(inst_->type()), value)); }

  Expr Apply(Opcode opcode, std::initializer_list<Instruction*> others = {},
             std::vector<Attribute> attributes = {}) const;
  Expr Compare(Direction direction, Instruction* other) const;
  Expr Select(Instruction* on_true, Instruction* on_false) const;
  Expr Min(Instruction* other) const { return Apply(Opcode::kMinimum, {other}); }
  Expr Max(Instruction* other) const { return Apply(Opcode::kMaximum, {other}); }
  Expr As(ElementType type) const { return With(builder_->Convert(inst_, type)); }
  Expr BitsAs(ElementType type) const;  // Of the same width.

  Expr Reshape(Dims sizes) const { return With(builder_->Reshape(inst_, std::move(sizes))); }
  Expr Flat() const { return Reshape({inst_->shape().element_count()}); }
  Expr Broadcast(Dims sizes, Dims dims = {}) const {
    return With(builder_->Broadcast(inst_, std::move(sizes), std::move(dims)));
  }
  // The slice at `index` along `dim`, without that dimension. A run-time index is clamped.
  Expr At(int64_t index, int64_t dim = 0) const;
  Expr At(Expr index, int64_t dim = 0) const;
  // This array with that slice replaced.
  Expr WithSlice(Expr index, Instruction* slice, int64_t dim = 0) const;
  // The elements of this array, counted in row-major order, at an array of clamped positions.
  Expr Take(Instruction* positions) const;

#define HLOCC_OPERATOR(symbol, expression)                      \
  Expr operator symbol(Expr other) const { return expression; } \
  Expr operator symbol(int64_t other) const { return *this symbol Int(other); }
  HLOCC_OPERATOR(+, Apply(Opcode::kAdd, {other}))
  HLOCC_OPERATOR(-, Apply(Opcode::kSubtract, {other}))
  HLOCC_OPERATOR(*, Apply(Opcode::kMultiply, {other}))
  HLOCC_OPERATOR(/, Apply(Opcode::kDivide, {other}))
  HLOCC_OPERATOR(%, Apply(Opcode::kRemainder, {other}))
  HLOCC_OPERATOR(&, Apply(Opcode::kAnd, {other}))
  HLOCC_OPERATOR(|, Apply(Opcode::kOr, {other}))
  HLOCC_OPERATOR(^, Apply(Opcode::kXor, {other}))
  HLOCC_OPERATOR(<<, Apply(Opcode::kShiftLeft, {other}))
  HLOCC_OPERATOR(>>, Apply(Opcode::kShiftRightLogical, {other}))
  HLOCC_OPERATOR(<, Compare(Direction::kLt, other))
  HLOCC_OPERATOR(>=, Compare(Direction::kGe, other))
#undef HLOCC_OPERATOR

 private:
  Expr With(Instruction* inst) const { return {*builder_, inst}; }

  Builder* builder_;
  Instruction* inst_;
};

using Exprs = std::vector<Expr>;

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
