#include "lib/stablehlo/site.h"

#include "lib/io/stored_array.h"
#include "lib/ir/shape_inference.h"

namespace hlocc::stablehlo {
namespace {

constexpr int64_t kMaxListedNumbers = 1 << 20;

bool IsValid(const Shape& shape) {
  return shape.rank() <= Shape::kMaxRank &&
         std::ranges::all_of(shape.dims(), [](int64_t size) { return size >= 0; }) &&
         std::ranges::all_of(shape.elements(), IsValid);
}

bool MayDecideSize(const Instruction* value) {
  return IsInteger(value->type()) || value->type() == ElementType::kPred;
}

std::vector<Shape> ArgumentTypes(const Program& program, const Region& region) {
  std::vector<Shape> types;
  for (size_t i = 0; i < region.arguments.size(); ++i)
    types.push_back(program.TypeOf(region.first_value + static_cast<Value>(i)));
  return types;
}

}  // namespace

std::vector<Shape> ShapesOf(const Operands& values) {
  std::vector<Shape> shapes;
  for (const Instruction* value : values) shapes.push_back(value->shape());
  return shapes;
}

Site::Site(Importer& importer, const Op& op, Operands inputs)
    : operands(std::move(inputs)),
      importer_(importer),
      op_(op),
      provenance_(importer.Describe(op.origin, op.location)) {}

void Site::ExpectOperands(size_t count) const {
  if (operands.size() != count) Fail("takes {} operand(s), but has {}", count, operands.size());
}

Instruction* Site::Array(size_t operand) const {
  if (operand >= operands.size()) Fail("has too few operands");
  if (!operands[operand]->shape().is_array())
    Fail("takes an array as operand {}, not {}", operand, operands[operand]->shape());
  return operands[operand];
}

Dims Site::Known(const Instruction* operand) const {
  if (!IsInteger(operand->type())) Fail("takes sizes as integers, not as {}", operand->shape());
  const Literal* value = importer_.Fold(operand);
  if (value == nullptr) {
    Unsupported(
        "has a size that depends on the data; only sizes that follow from the arguments' "
        "shapes can be compiled");
  }
  Dims numbers;
  for (int64_t i = 0; i < value->shape().element_count(); ++i) numbers.push_back(value->GetInt(i));
  return numbers;
}

int64_t Site::KnownScalar(const Instruction* operand) const {
  const Dims numbers = Known(operand);
  if (numbers.size() != 1) Fail("takes one number, not {}", operand->shape());
  return numbers[0];
}

const Shape& Site::Declared(int32_t result) const {
  if (result >= op_.result_count) Fail("has too few results");
  return importer_.program().TypeOf(op_.first_result + result);
}

std::vector<Shape> Site::AllDeclared() const {
  std::vector<Shape> types;
  for (int32_t i = 0; i < op_.result_count; ++i) types.push_back(Declared(i));
  return types;
}

const Region& Site::RegionAt(size_t index) const {
  if (index >= op_.regions.size()) Fail("has too few regions");
  return op_.regions[index];
}

const Attr& Site::Get(std::string_view name) const {
  const Attr* value = Find(name);
  if (value == nullptr) Fail("needs the attribute '{}'", name);
  return *value;
}

const Attr& Site::Part(const Attr& dictionary, std::string_view name) const {
  const Attr* value = stablehlo::Find(dictionary.items, name);
  if (value == nullptr) Fail("has an attribute that lacks its '{}'", name);
  return *value;
}

int64_t Site::IntOf(const Attr& value) const {
  if (value.kind == Attr::kInteger) return value.integer;
  const Dims numbers = IntsOf(value);
  if (numbers.size() != 1) Fail("has {} numbers in an attribute that takes one", numbers.size());
  return numbers[0];
}

double Site::RealOf(const Attr& value) const {
  return value.kind == Attr::kFloat ? value.real : static_cast<double>(IntOf(value));
}

Dims Site::IntsOf(const Attr& value) const {
  if (value.kind == Attr::kUnknown)
    Unsupported("has an attribute that is not read: {}", value.text);
  if (value.kind == Attr::kInteger) return {value.integer};
  Dims numbers;
  if (value.kind == Attr::kDense && !value.values->is_elided() &&
      !IsFloat(ComponentType(value.shape->type())) &&
      value.shape->element_count() <= kMaxListedNumbers) {
    for (int64_t i = 0, count = value.shape->element_count(); i < count; ++i)
      numbers.push_back(value.values->GetInt(value.values->shape().rank() == 0 ? 0 : i));
    return numbers;
  }
  const auto add = [&](const Attr& number) {
    if (number.kind != Attr::kInteger || std::ssize(numbers) > kMaxListedNumbers)
      Fail("has an attribute that should be integers, but is not");
    numbers.push_back(number.integer);
  };
  if (value.kind != Attr::kList) add(value);
  for (const Field& item : value.items) {
    if (item.value->kind != Attr::kList) add(*item.value);
    for (const Field& inner : item.value->items) add(*inner.value);
  }
  return numbers;
}

int64_t Site::Int(std::string_view name, int64_t absent) const {
  const Attr* value = Find(name);
  return value == nullptr ? absent : IntOf(*value);
}

Dims Site::Ints(std::string_view name, size_t count, int64_t absent) const {
  Dims numbers = Find(name) == nullptr ? Dims() : Ints(name);
  if (numbers.empty()) numbers.assign(count, absent);
  if (numbers.size() != count)
    Fail("needs {} numbers in '{}', not {}", count, name, numbers.size());
  return numbers;
}

std::string_view Site::String(std::string_view name) const {
  const Attr& value = Get(name);
  if (value.kind != Attr::kString) Fail("needs a name or a word for '{}'", name);
  return value.text;
}

void Site::Place(Instruction& inst) const {
  inst.set_location(op_.location);
  if (provenance_) inst.Set(attr::kMetadata(*provenance_));
}

Instruction* Site::Emit(Opcode opcode, Operands inputs, std::vector<Attribute> attributes,
                        const Shape& shape) {
  const auto check = [&](const Shape& result) {
    if (IsSymbolic(result)) Fail("gives {}, and nothing says what the unknown sizes are", result);
    if (!IsValid(result) || !HasRepresentableSize(result)) Fail("cannot give {}", result);
  };
  // A rule that leaves only the type open does not look at the sizes.
  const bool has_only_type = shape.is_array() && IsSymbolic(shape) &&
                             (!HasTrait(opcode, kNeedsShape) || opcode == Opcode::kConvert ||
                              opcode == Opcode::kBitcastConvert);
  auto inst = std::make_unique<Instruction>(opcode, has_only_type ? Shape(shape.type()) : shape,
                                            std::move(inputs), std::move(attributes));
  check(inst->shape());
  Place(*inst);
  Shape inferred = ValueOrRefuse(InferShape(*inst));
  // Only the written type knows which of the sizes are bounds.
  if (!Compatible(inferred, inst->shape())) {
    check(inferred);
    inst->set_shape(inferred.WithoutLayout());
  }
  return importer_.Append(std::move(inst), OpName(opcode));
}

Instruction* Site::Parameter(int64_t number, const Shape& shape, std::string_view name) {
  if (!IsValid(shape) || !HasRepresentableSize(shape)) Fail("cannot take {}", shape);
  auto inst = std::make_unique<Instruction>(Opcode::kParameter, shape.WithoutLayout());
  inst->Set(attr::kParameterNumber(number));
  inst->set_location(op_.location);
  return importer_.Append(std::move(inst), name);
}

Instruction* Site::Constant(Literal value) {
  const Shape shape = value.shape();
  return Emit(Opcode::kConstant, {}, {attr::kLiteral(std::move(value))}, shape);
}

Instruction* Site::Dense(const Attr& value) {
  if (value.kind != Attr::kDense) Fail("needs its value as dense<...>");
  Instruction* constant = Constant(*value.values);
  if (constant->rank() == value.shape->rank()) return constant;
  return Emit(Opcode::kBroadcast, {constant}, {attr::kDimensions({})}, *value.shape);
}

Instruction* Site::Zeros(const Shape& array) {
  if (!array.is_array()) Fail("takes arrays, not {}", array);
  return Emit(Opcode::kBroadcast, {Constant(Literal(Shape(array.type())))}, {attr::kDimensions({})},
              array);
}

Instruction* Site::Convert(Instruction* x, ElementType type) {
  return x->type() == type ? x : Emit(Opcode::kConvert, {x}, {}, Shape(type));
}

Instruction* Site::Reshape(Instruction* x, Dims sizes) {
  return x->dims() == sizes ? x : Emit(Opcode::kReshape, {x}, {}, Shape(x->type(), sizes));
}

Operands Site::Elements(Instruction* tuple) {
  Operands elements;
  for (int64_t i = 0; i < std::ssize(tuple->shape().elements()); ++i)
    elements.push_back(Emit(Opcode::kGetTupleElement, {tuple}, {attr::kIndex(i)}));
  return elements;
}

Builder& Site::builder() {
  if (origin_ == nullptr)
    Place(*(origin_ = std::make_unique<Instruction>(Opcode::kTuple, Shape())));
  if (!builder_ || builder_->computation() != importer_.computation())
    builder_.emplace(importer_.computation(), origin_.get());
  return *builder_;
}

Computation* Site::Applied(size_t index) {
  const Region& region = RegionAt(index);
  return importer_.Define("region", op_.location, [&] {
    Operands parameters;
    for (const Shape& type : ArgumentTypes(importer_.program(), region))
      parameters.push_back(Parameter(std::ssize(parameters), type));
    return OneOrTuple(importer_.Inline(op_, region, parameters));
  });
}

const Op& Site::FunctionNamed(std::string_view name) const {
  const Op* function = importer_.FindSymbol(name);
  if (function == nullptr || function->name != "func.func" || function->regions.empty())
    Fail("names '@{}', which is not a function of this module", name);
  return *function;
}

Computation* Site::Instance(const Op& function, const std::vector<Shape>& shapes,
                            const std::vector<const Literal*>& constants) {
  std::string key;
  for (size_t i = 0; importer_.specializes() && i < shapes.size(); ++i) {
    shapes[i].AppendTo(key, /*with_layout=*/false);
    if (constants[i] != nullptr) key.append("=").append(BytesOf(*constants[i]));
  }
  if (const auto found = importer_.instances.find(std::pair(&function, key));
      found != importer_.instances.end()) {
    return found->second;
  }
  const std::vector<Shape> types = ArgumentTypes(importer_.program(), function.regions[0]);
  Site definition(importer_, function, {});
  if (!std::ranges::equal(shapes, types, Fits)) {
    Fail("passes {} to '@{}', which takes {}", Shape::Tuple(shapes), definition.String("sym_name"),
         Shape::Tuple(types));
  }
  Computation* instance = importer_.Define(definition.String("sym_name"), function.location, [&] {
    Operands arguments;
    for (size_t i = 0; i < shapes.size(); ++i) {
      arguments.push_back(definition.Parameter(i, shapes[i]));
      if (constants[i] != nullptr) arguments.back() = definition.Constant(*constants[i]);
    }
    return definition.OneOrTuple(importer_.InlineFunction(function, arguments));
  });
  return importer_.instances[std::pair(&function, key)] = instance;
}

Computation* Site::Callee(std::string_view name, const Operands& arguments) {
  std::vector<const Literal*> constants;
  for (const Instruction* argument : arguments) {
    constants.push_back(
        importer_.specializes() && MayDecideSize(argument) ? importer_.Fold(argument) : nullptr);
  }
  return Instance(FunctionNamed(name), ShapesOf(arguments), constants);
}

Computation* Site::Callee(std::string_view name) {
  const Op& function = FunctionNamed(name);
  const std::vector<Shape> types = ArgumentTypes(importer_.program(), function.regions[0]);
  return Instance(function, types, std::vector<const Literal*>(types.size()));
}

Operands Site::Call(std::string_view name, const Operands& arguments) {
  const Shared<Provenance> outer = importer_.caller;
  if (provenance_ && !(*provenance_)->file.empty()) importer_.caller = *provenance_;
  Computation* callee = Callee(name, arguments);
  importer_.caller = outer;
  Instruction* call = Emit(Opcode::kCall, arguments, {attr::kToApply(callee)});
  const bool has_one = FunctionNamed(name).regions[0].ops.back().operands.size() == 1;
  Operands results = has_one ? Operands{call} : Elements(call);
  // A function may work out a size.
  for (size_t i = 0; importer_.specializes() && i < results.size(); ++i) {
    if (!MayDecideSize(results[i])) continue;
    if (const Literal* size = importer_.Fold(has_one ? callee->root() : callee->root()->operand(i)))
      results[i] = Constant(*size);
  }
  return results;
}

}  // namespace hlocc::stablehlo
