#include "lib/debug/edits.h"

#include "lib/eval/evaluator.h"
#include "lib/eval/scalar.h"
#include "lib/ir/builder.h"
#include "lib/ir/shape_inference.h"

namespace hlocc {
namespace {

// The corner of `value` that has these sizes, which are no larger than its own.
Literal Crop(const Literal& value, const Dims& sizes) {
  Module scratch("crop");
  Builder b(scratch.AddComputation("crop"));
  std::vector<SliceDim> slice;
  for (int64_t size : sizes) slice.push_back({0, size, 1});
  const Instruction* cropped = b.Op(Opcode::kSlice, {b.Constant(value)}, {attr::kSlice(slice)});
  return EvaluateInstruction(*cropped, {&value, 1}).value_or(value);
}

Shape Resize(const Shape& shape, int64_t from, int64_t to) {
  return MapArrays(shape, [&](const Shape& array) {
    Dims sizes = array.dims();
    std::ranges::replace(sizes, from, to);
    return sizes == array.dims() ? array : Shape(array.type(), sizes);
  });
}

}  // namespace

Shape MapArrays(const Shape& shape, absl::FunctionRef<Shape(const Shape&)> change) {
  if (!shape.is_tuple()) return shape.is_array() ? change(shape) : shape;
  std::vector<Shape> elements;
  for (const Shape& element : shape.elements()) elements.push_back(MapArrays(element, change));
  return Shape::Tuple(std::move(elements));
}

void Retype(const Computation& computation, ElementType from, ElementType to) {
  for (Instruction* inst : computation.instructions()) {
    if (inst->Is(Opcode::kConstant) && inst->type() == from) {
      inst->Set(attr::kLiteral(eval::ConvertArray(inst->literal(), to)));
    }
    inst->set_shape(MapArrays(inst->shape(), [&](const Shape& array) {
      return array.type() == from ? array.WithType(to) : array;
    }));
    for (const Computation* callee : inst->CalledComputations()) Retype(*callee, from, to);
  }
}

void Retype(TestCase& test, ElementType from, ElementType to) {
  Retype(*test.module->entry(), from, to);
  for (Literal& argument : test.arguments) {
    if (argument.type() == from) argument = eval::ConvertArray(argument, to);
  }
}

void Resize(TestCase& test, int64_t from, int64_t to) {
  const auto crop = [&](const Literal& value) {
    if (!value.shape().is_array()) return value;
    return Crop(value, Resize(value.shape(), from, to).dims());
  };
  std::ranges::transform(test.arguments, test.arguments.begin(), crop);
  for (const Computation* computation : test.module->Computations()) {
    for (Instruction* inst : computation->instructions()) {
      inst->set_shape(Resize(inst->shape(), from, to));
      if (inst->Is(Opcode::kConstant)) inst->Set(attr::kLiteral(crop(inst->literal())));
      for (AttrKey<Dims> key : {attr::kDynamicSliceSizes, attr::kSliceSizes}) {
        if (inst->Has(key))
          inst->Set(key(Resize(Shape(inst->type(), inst->Get(key)), from, to).dims()));
      }
      if (inst->Is(Opcode::kSlice)) {
        std::vector<SliceDim> slice = inst->Get(attr::kSlice);
        for (size_t d = 0; d < slice.size(); ++d) {
          slice[d].limit = std::min(slice[d].limit, inst->operand(0)->dims()[d]);
          slice[d].start = std::min(slice[d].start, slice[d].limit);
        }
        inst->Set(attr::kSlice(slice));
      }
      const absl::StatusOr<Shape> inferred = InferShape(*inst);
      if (!inferred.ok()) return;
      if (*inferred != inst->shape()) inst->set_shape(*inferred);
    }
  }
}

bool IsApplied(const Computation& computation) {
  for (const Computation* caller : computation.parent()->Computations()) {
    for (const Instruction* inst : caller->instructions()) {
      if (!Contains(inst->CalledComputations(), &computation)) continue;
      const bool on_whole_values = inst->HasTrait(kAnyOperands);
      return !on_whole_values || IsApplied(*caller);
    }
  }
  return false;
}

}  // namespace hlocc
