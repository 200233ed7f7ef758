// Formulas on arrays, for the code that expands one op into others.
#pragma once

#include <vector>

#include "lib/ir/builder.h"

namespace hlocc {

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

}  // namespace hlocc
