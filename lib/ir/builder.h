// Appends instructions to a computation, inferring their shapes. For passes and tests: a call that
// breaks a shape rule is a bug in hlocc, and aborts.
//
// Calls that would do nothing (a reshape to the same sizes, a convert to the same type, an identity
// transpose) return their operand.
#pragma once

#include <span>
#include <vector>

#include "lib/ir/module.h"

namespace hlocc {

class Builder {
 public:
  // New instructions take their location and metadata from `origin`, which may be null.
  explicit Builder(Computation* computation, const Instruction* origin = nullptr)
      : computation_(computation), origin_(origin) {}

  Computation* computation() const { return computation_; }
  Module* module() const { return computation_->parent(); }
  const Instruction* origin() const { return origin_; }

  // Any op whose shape follows from its operands and attributes.
  Instruction* Op(Opcode opcode, Operands operands, std::vector<Attribute> attributes = {});
  // Any op, with the shape given.
  Instruction* Op(Opcode opcode, Shape shape, Operands operands,
                  std::vector<Attribute> attributes = {});
  // A copy of `inst`, from any computation, with other operands and no control predecessors.
  Instruction* Clone(const Instruction& inst, Operands operands);
  // Copies the body of `callee` with `arguments` for its parameters, and returns its root.
  Instruction* Inline(const Computation& callee, std::span<Instruction* const> arguments);

  Instruction* Parameter(int64_t number, Shape shape);
  Instruction* Constant(Literal literal);
  // An array of `shape` filled with one value.
  Instruction* Splat(const Shape& shape, double value);
  Instruction* SplatInt(const Shape& shape, int64_t value);
  Instruction* Iota(Shape shape, int64_t dimension);

  Instruction* Tuple(Operands elements);
  Instruction* Element(Instruction* tuple, int64_t index);  // Looks through a `tuple`.

  Instruction* Convert(Instruction* x, ElementType type);
  Instruction* Compare(Direction direction, Instruction* a, Instruction* b);
  Instruction* Select(Instruction* condition, Instruction* on_true, Instruction* on_false);

  Instruction* Broadcast(Instruction* x, Dims sizes, Dims dimensions = {});
  Instruction* Reshape(Instruction* x, Dims sizes);
  Instruction* Transpose(Instruction* x, Dims permutation);
  Instruction* Slice(Instruction* x, std::vector<SliceDim> slice);
  Instruction* SliceInDim(Instruction* x, int64_t dimension, int64_t start, int64_t limit);
  Instruction* Concatenate(Operands operands, int64_t dimension);

  // A new computation that applies a binary op to two scalars of `type`.
  Computation* Reducer(Opcode opcode, ElementType type);

 private:
  Computation* computation_;
  const Instruction* origin_;
};

}  // namespace hlocc
