// A zero point or a scale that is the same all along a product's depth can be taken out of its
// sums. It is a broadcast, somewhere under ops that move the operand's data:
//
//   reshape(convert(u8[B,T,K] codes) * broadcast(f32[B,T] scale))
#pragma once

#include "lib/ir/expr.h"

namespace hlocc {

// The dimensions of an operand that a product does not sum along, in their order. The window of a
// convolution sums along all of its input but the batch.
Dims KeptDims(const Instruction& product, int side);

// Whether it only picks and places the elements of its first operand.
bool IsMove(const Instruction& inst);

struct SharedValue {
  const Instruction* broadcast;
  std::vector<const Instruction*> moves;  // From the operand down.
  Dims sizes;                             // Of the operand.
  // If the values come through whole, the operand's dimension for each of theirs that is not 1.
  std::optional<Dims> places;

  // Nothing unless `x`, under `moves`, is a broadcast that all the terms of each sum share.
  static std::optional<SharedValue> Find(const Instruction& product, int side, const Instruction& x,
                                         std::vector<const Instruction*> moves);

  // `values`, which stand for those that are broadcast, as a scalar or along the `kept` dimensions.
  Expr Along(Builder& b, Expr values, const Dims& kept) const;
};

// `x`, which is a scalar or has an operand's kept dimensions, for each element of the result.
Expr ForResults(Builder& b, const Instruction& product, int side, Instruction* x);

// A broadcast whose `dims` may come in any order.
Expr Spread(Builder& b, Instruction* x, const Dims& sizes, const Dims& dims);

}  // namespace hlocc
