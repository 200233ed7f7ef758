#include "lib/ir/expr.h"

#include <algorithm>

namespace hlocc {
namespace {

Operands StartsAt(Expr index, int64_t dim, int64_t rank) {
  Operands starts(rank, rank > 1 ? index.Int(0) : index);
  starts[dim] = index;
  return starts;
}

Dims Without(const Dims& sizes, int64_t dim) {
  return Pick(sizes, OtherDims(std::ssize(sizes), {dim}));
}

}  // namespace

Expr Expr::Apply(Opcode opcode, std::initializer_list<Instruction*> others,
                 std::vector<Attribute> attributes) const {
  Operands operands = {inst_};
  operands.insert(operands.end(), others);
  const Dims sizes = std::ranges::max(operands, {}, &Instruction::rank)->dims();
  for (Instruction*& operand : operands) {
    if (operand->rank() == 0) operand = builder_->Broadcast(operand, sizes);
  }
  return With(builder_->Op(opcode, std::move(operands), std::move(attributes)));
}

Expr Expr::Compare(Direction direction, Instruction* other) const {
  return Apply(Opcode::kCompare, {other}, {attr::kDirection(direction)});
}

Expr Expr::Select(Instruction* on_true, Instruction* on_false) const {
  return Apply(Opcode::kSelect, {on_true, on_false});
}

Expr Expr::BitsAs(ElementType type) const {
  if (type == inst_->type()) return *this;
  return With(builder_->Op(Opcode::kBitcastConvert, Shape(type, inst_->dims()), {inst_}));
}

Expr Expr::At(int64_t index, int64_t dim) const {
  return With(builder_->SliceInDim(inst_, dim, index, index + 1))
      .Reshape(Without(inst_->dims(), dim));
}

Expr Expr::At(Expr index, int64_t dim) const {
  Operands operands = StartsAt(index, dim, inst_->rank());
  operands.insert(operands.begin(), inst_);
  Dims sizes = inst_->dims();
  sizes[dim] = 1;
  return With(builder_->Op(Opcode::kDynamicSlice, operands, {attr::kDynamicSliceSizes(sizes)}))
      .Reshape(Without(sizes, dim));
}

Expr Expr::WithSlice(Expr index, Instruction* slice, int64_t dim) const {
  Operands operands = StartsAt(index, dim, inst_->rank());
  Dims sizes = inst_->dims();
  sizes[dim] = 1;
  operands.insert(operands.begin(), {inst_, builder_->Reshape(slice, sizes)});
  return With(builder_->Op(Opcode::kDynamicUpdateSlice, operands));
}

Expr Expr::Take(Instruction* positions) const {
  const Shape shape(inst_->type(), positions->dims());
  if (inst_->shape().element_count() == 0)
    return With(builder_->Constant(Literal(Shape(shape.type())))).Broadcast(shape.dims());
  return With(builder_->Op(
      Opcode::kGather, shape, {Flat(), positions},
      {attr::kOffsetDims({}), attr::kCollapsedSliceDims({0}), attr::kStartIndexMap({0}),
       attr::kIndexVectorDim(positions->rank()), attr::kSliceSizes({1})}));
}

}  // namespace hlocc
