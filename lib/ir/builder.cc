#include "lib/ir/builder.h"

#include "lib/ir/shape_inference.h"

namespace hlocc {

Instruction* Builder::Op(Opcode opcode, Operands operands, std::vector<Attribute> attributes) {
  // Where the rule leaves the element type open, as for a dot, it is the first operand's.
  Shape provisional = operands.empty() ? Shape() : operands[0]->shape().WithoutLayout();
  Instruction* inst = Op(opcode, provisional, std::move(operands), std::move(attributes));
  absl::StatusOr<Shape> shape = InferShape(*inst);
  if (!shape.ok()) HLOCC_FAIL("built a bad {}: {}", opcode, MessageOf(shape.status()));
  inst->set_shape(shape->WithoutLayout());
  return inst;
}

Instruction* Builder::Op(Opcode opcode, Shape shape, Operands operands,
                         std::vector<Attribute> attributes) {
  auto inst = std::make_unique<Instruction>(opcode, std::move(shape), std::move(operands),
                                            std::move(attributes));
  if (origin_ != nullptr) {
    inst->set_location(origin_->location());
    if (origin_->Has(attr::kMetadata)) inst->Set(attr::kMetadata(origin_->Get(attr::kMetadata)));
  }
  return computation_->Add(std::move(inst));
}

Instruction* Builder::Clone(const Instruction& inst, Operands operands) {
  Instruction* clone = computation_->Add(inst, inst.name());
  clone->mutable_operands() = std::move(operands);
  clone->mutable_control_predecessors().clear();
  return clone;
}

Instruction* Builder::Inline(const Computation& callee, std::span<Instruction* const> arguments) {
  std::vector<Instruction*> copies;
  copies.reserve(callee.instructions().size());
  for (const Instruction* inst : callee.instructions()) {
    if (inst->Is(Opcode::kParameter)) {
      copies.push_back(arguments[inst->Get(attr::kParameterNumber)]);
      continue;
    }
    Operands operands;
    for (const Instruction* operand : inst->operands()) {
      operands.push_back(copies[operand->position()]);
    }
    copies.push_back(Clone(*inst, std::move(operands)));
  }
  return copies[callee.root()->position()];
}

Instruction* Builder::Parameter(int64_t number, Shape shape) {
  return Op(Opcode::kParameter, std::move(shape), {}, {attr::kParameterNumber(number)});
}

Instruction* Builder::Constant(Literal literal) {
  Shape shape = literal.shape();
  return Op(Opcode::kConstant, std::move(shape), {}, {attr::kLiteral(std::move(literal))});
}

Instruction* Builder::Splat(const Shape& shape, double value) {
  return Broadcast(Constant(Literal::FromDouble(shape.type(), value)), shape.dims());
}

Instruction* Builder::SplatInt(const Shape& shape, int64_t value) {
  return Broadcast(Constant(Literal::FromInt(shape.type(), value)), shape.dims());
}

Instruction* Builder::Iota(Shape shape, int64_t dimension) {
  return Op(Opcode::kIota, std::move(shape), {}, {attr::kIotaDimension(dimension)});
}

Instruction* Builder::Tuple(Operands elements) {
  std::vector<Shape> shapes;
  for (const Instruction* element : elements) shapes.push_back(element->shape());
  return Op(Opcode::kTuple, Shape::Tuple(std::move(shapes)), std::move(elements));
}

Instruction* Builder::Element(Instruction* tuple, int64_t index) {
  if (tuple->Is(Opcode::kTuple)) return tuple->operand(index);
  return Op(Opcode::kGetTupleElement, tuple->shape().element(index), {tuple},
            {attr::kIndex(index)});
}

Instruction* Builder::Convert(Instruction* x, ElementType type) {
  return x->type() == type ? x : Op(Opcode::kConvert, x->shape().WithType(type), {x});
}

Instruction* Builder::Compare(Direction direction, Instruction* a, Instruction* b) {
  return Op(Opcode::kCompare, {a, b}, {attr::kDirection(direction)});
}

Instruction* Builder::Select(Instruction* condition, Instruction* on_true, Instruction* on_false) {
  return Op(Opcode::kSelect, {condition, on_true, on_false});
}

Instruction* Builder::Broadcast(Instruction* x, Dims sizes, Dims dimensions) {
  if (sizes == x->dims() && dimensions == hlocc::Iota(x->rank())) return x;
  return Op(Opcode::kBroadcast, Shape(x->type(), std::move(sizes)), {x},
            {attr::kDimensions(std::move(dimensions))});
}

Instruction* Builder::Reshape(Instruction* x, Dims sizes) {
  return sizes == x->dims() ? x : Op(Opcode::kReshape, Shape(x->type(), std::move(sizes)), {x});
}

Instruction* Builder::Transpose(Instruction* x, Dims permutation) {
  if (permutation == hlocc::Iota(x->rank())) return x;
  return Op(Opcode::kTranspose, {x}, {attr::kDimensions(std::move(permutation))});
}

Instruction* Builder::Slice(Instruction* x, std::vector<SliceDim> slice) {
  bool whole = true;
  for (int64_t i = 0; i < x->rank(); ++i) whole &= slice[i] == SliceDim{0, x->dims()[i], 1};
  return whole ? x : Op(Opcode::kSlice, {x}, {attr::kSlice(std::move(slice))});
}

Instruction* Builder::SliceInDim(Instruction* x, int64_t dimension, int64_t start, int64_t limit) {
  std::vector<SliceDim> slice;
  for (int64_t size : x->dims()) slice.push_back({0, size, 1});
  slice[dimension] = {start, limit, 1};
  return Slice(x, std::move(slice));
}

Instruction* Builder::Concatenate(Operands operands, int64_t dimension) {
  if (operands.size() == 1) return operands[0];
  return Op(Opcode::kConcatenate, std::move(operands), {attr::kDimensions({dimension})});
}

Computation* Builder::Reducer(Opcode opcode, ElementType type) {
  Computation* reducer = module()->AddComputation(Format("{}_{}", opcode, type));
  Builder b(reducer, origin_);
  Instruction* x = b.Parameter(0, Shape(type));
  Instruction* y = b.Parameter(1, Shape(type));
  reducer->set_root(b.Op(opcode, Shape(type), {x, y}));
  return reducer;
}

}  // namespace hlocc
