// Every instruction here is added with its shape given, as the builder aborts on one that breaks a
// shape rule.

#include "lib/fuzz/mutations.h"

#include "lib/debug/edits.h"

namespace hlocc::generation {
namespace {

using enum Opcode;
using ElementType::kBF16, ElementType::kC128, ElementType::kC64, ElementType::kF32,
    ElementType::kF64, ElementType::kPred, ElementType::kS32, ElementType::kS64, ElementType::kU32,
    ElementType::kU8;
using Subject = Mutation::Subject;

ElementType AnyType(Chance& chance) {
  if (chance.OneIn(2)) return chance.Choose({kPred, kS32, kU8, kS64, kF32, kF64, kBF16, kC64});
  return static_cast<ElementType>(chance.Between(0, static_cast<int>(kC128)));
}

int64_t NearNumber(Chance& chance, int64_t n) {
  if (chance.OneIn(8)) return chance.Choose<int64_t>({INT32_MAX, 1LL << 32, INT64_MAX, INT64_MIN});
  return chance.Choose<int64_t>({n + 1, n + 1, n - 1, n - 1, 0, 1, 2 * n, -n, -1});
}

// One element more, one fewer, or two in another order.
template <typename List>
void EditList(Chance& chance, List& list, const typename List::value_type& fresh) {
  const int64_t i = chance.Between(0, std::ssize(list));
  if (i == std::ssize(list)) {
    list.insert(list.begin() + chance.Between(0, i), fresh);
  } else if (chance.OneIn(2)) {
    list.erase(list.begin() + i);
  } else {
    std::swap(list[i], list[chance.Between(0, std::ssize(list) - 1)]);
  }
}

Shape WithOneArrayChanged(Chance& chance, const Shape& shape,
                          absl::FunctionRef<Shape(const Shape&)> change) {
  int64_t before = chance.Between(0, std::max<int64_t>(shape.leaf_count() - 1, 0));
  return MapArrays(shape,
                   [&](const Shape& array) { return before-- == 0 ? change(array) : array; });
}

// Changes one operand that is an array, and perhaps all the others that are like it.
Instruction* ChangeOperands(const Subject& s,
                            absl::FunctionRef<Instruction*(Instruction*)> change) {
  if (s.inst.operands().empty()) return s.Add();
  const Instruction* one = s.chance.Choose(s.inst.operands());
  const bool all = s.chance.OneIn(2);
  for (Instruction*& operand : s.inst.mutable_operands()) {
    const bool is_chosen = operand == one || (all && operand->shape() == one->shape());
    if (is_chosen && operand->shape().is_array()) operand = change(operand);
  }
  return s.Add();
}

Instruction* ResultType(const Subject& s) {
  s.inst.set_shape(WithOneArrayChanged(s.chance, s.inst.shape(), [&](const Shape& array) {
    return array.WithType(AnyType(s.chance));
  }));
  return s.Add();
}

Instruction* OperandType(const Subject& s) {
  const ElementType type = AnyType(s.chance);
  return ChangeOperands(s, [&](Instruction* x) { return s.b.Convert(x, type); });
}

// The same op, with what it calls, on another type.
Instruction* OtherType(const Subject& s) {
  const Shape old = s.inst.shape();
  const ElementType from = s.inst.operands().empty() ? old.type() : s.inst.operand(0)->type();
  const ElementType to = AnyType(s.chance);
  if (from > kC128) return s.Add();
  for (Instruction*& operand : s.inst.mutable_operands()) {
    if (operand->type() == from) operand = s.b.Convert(operand, to);
  }
  for (const Computation* callee : s.inst.CalledComputations()) Retype(*callee, from, to);
  s.inst.set_shape(MapArrays(
      old, [&](const Shape& array) { return array.type() == from ? array.WithType(to) : array; }));
  return old.type() == from && s.chance.OneIn(2) ? s.b.Convert(s.Add(), from) : s.Add();
}

Instruction* ResultSize(const Subject& s) {
  s.inst.set_shape(WithOneArrayChanged(s.chance, s.inst.shape(), [&](const Shape& array) {
    Dims sizes = array.dims();
    if (sizes.empty() || s.chance.OneIn(3)) {
      EditList(s.chance, sizes, s.chance.Between(0, 2));
    } else {
      int64_t& size = sizes[s.chance.Between(0, array.rank() - 1)];
      size = std::max<int64_t>(NearNumber(s.chance, size), 0);
    }
    return Shape(array.type(), sizes);
  }));
  return s.Add();
}

// Another size, or one more dimension.
Instruction* OperandSize(const Subject& s) {
  const int64_t choice = s.chance.Between(0, 59);
  const int64_t growth = s.chance.Choose({-1, 1, -1000});
  return ChangeOperands(s, [&](Instruction* x) {
    const int64_t dim = choice % (x->rank() + 1);
    if (dim == x->rank()) return s.b.Reshape(x, Concat({1}, x->dims()));
    std::vector<PadDim> padding(x->rank());
    padding[dim].high = std::max(growth, -x->dims()[dim]);
    return s.b.Op(kPad, {x, s.b.Splat(Shape(x->type()), 1)}, {attr::kPadding(padding)});
  });
}

Shape WithBound(Chance& chance, Shape array) {
  if (array.rank() > 0) array.set_dynamic(chance.Between(0, array.rank() - 1), true);
  return array;
}

// The size of a dynamic dimension is always its bound, though the compiler cannot know.
Instruction* Dynamic(const Subject& s) {
  if (s.chance.OneIn(4)) {
    s.inst.set_shape(WithOneArrayChanged(
        s.chance, s.inst.shape(), [&](const Shape& array) { return WithBound(s.chance, array); }));
    return s.Add();
  }
  const int64_t choice = s.chance.Between(0, 59);
  return ChangeOperands(s, [&](Instruction* x) {
    if (x->rank() == 0) return x;
    const int64_t dim = choice % x->rank();
    Instruction* size = s.b.Op(kOptBarrier, {s.b.SplatInt(Shape(kS32), x->dims()[dim])});
    return s.b.Op(kSetDimensionSize, {x, size}, {attr::kDimensions({dim})});
  });
}

Instruction* ResultTuple(const Subject& s) {
  const Shape old = s.inst.shape();
  std::vector<Shape> elements(old.elements().begin(), old.elements().end());
  if (!elements.empty() && s.chance.OneIn(2)) {
    s.inst.set_shape(s.chance.Choose(elements));
    return s.Add();
  }
  if (old.is_tuple())
    EditList(s.chance, elements, s.chance.Choose({Shape(kS32), Shape::Token(), Shape()}));
  s.inst.set_shape(Shape::Tuple(old.is_tuple() ? elements : std::vector{old}));
  return s.Add();
}

// Of an operand, or of what a computation returns.
Instruction* InnerTuple(const Subject& s) {
  const auto toggle = [&](Builder b, Instruction* x) {
    return x->shape().elements().empty() || s.chance.OneIn(2) ? b.Tuple({x}) : b.Element(x, 0);
  };
  if (const std::vector<Computation*> callees = s.inst.CalledComputations(); !callees.empty()) {
    Computation* callee = s.chance.Choose(callees);
    callee->set_root(toggle(Builder(callee), callee->root()));
    return s.Add();
  }
  return ChangeOperands(s, [&](Instruction* x) { return toggle(s.b, x); });
}

Instruction* OtherLayout(const Subject& s) {
  s.inst.set_shape(WithOneArrayChanged(s.chance, s.inst.shape(), [&](Shape array) {
    array.set_layout(std::make_shared<Layout>(Layout{s.chance.Permutation(array.rank())}));
    return array;
  }));
  return s.Add();
}

// A near miss of each sort of value that an attribute can have.
struct ValueEditor {
  void operator()(int64_t& n) const { n = NearNumber(chance, n); }
  void operator()(bool& flag) const { flag = !flag; }
  void operator()(double& x) const { x = chance.Choose({0.0, -x, 1e30}); }
  void operator()(Keyword& word) const {
    const int64_t first_spelled = keywords[0].empty() ? 1 : 0;
    word.index = static_cast<uint8_t>(chance.Between(first_spelled, std::ssize(keywords) - 1));
  }
  void operator()(SliceDim& d) const { (*this)(*chance.Choose({&d.start, &d.limit, &d.stride})); }
  void operator()(PadDim& d) const { (*this)(*chance.Choose({&d.low, &d.high, &d.interior})); }
  void operator()(WindowDim& d) const {
    if (chance.OneIn(7)) return (*this)(d.reversed);
    (*this)(*chance.Choose(
        {&d.size, &d.stride, &d.pad_low, &d.pad_high, &d.base_dilation, &d.window_dilation}));
  }
  void operator()(ConvLabels& l) const {
    if (chance.OneIn(3)) return std::swap(l.input_batch, l.input_feature);
    if (chance.OneIn(2)) return std::swap(l.output_batch, l.output_feature);
    std::swap(l.kernel_input_feature, l.kernel_output_feature);
  }
  template <typename List>
    requires std::ranges::range<List> && std::invocable<ValueEditor, typename List::value_type&>
  void operator()(List& list) const {
    if (list.empty() || chance.OneIn(3)) return EditList(chance, list, {});
    (*this)(list[chance.Between(0, std::ssize(list) - 1)]);
  }

  Chance& chance;
  std::span<const std::string_view> keywords;
};

Instruction* OtherAttribute(const Subject& s) {
  const std::vector<AttrSpec>& specs = GetOpInfo(s.inst.opcode()).attributes;
  if (specs.empty()) return ResultType(s);
  const AttrId id = s.chance.Choose(specs).id;
  AttrValue value = s.inst.GetValue(id);
  const ValueEditor editor = {s.chance, GetAttrInfo(id).keywords};
  std::visit(
      [&](auto& held) {
        if constexpr (std::invocable<ValueEditor, decltype(held)>) editor(held);
      },
      value);
  if (s.inst.Has(id) && s.chance.OneIn(8)) {
    s.inst.Erase(id);
  } else if (value != s.inst.GetValue(id)) {
    s.inst.Set({id, value});
  }
  return s.Add();
}

// One that can do with these operands and attributes.
Instruction* OtherOpcode(const Subject& s) {
  std::vector<const OpInfo*> fitting;
  for (const OpInfo& op : AllOps()) {
    const auto is_missing = [&](AttrSpec spec) { return spec.required && !s.inst.Has(spec.id); };
    if ((op.operand_count == kVariadic || op.operand_count == s.inst.operand_count()) &&
        std::ranges::none_of(op.attributes, is_missing)) {
      fitting.push_back(&op);
    }
  }
  const OpInfo& op = *s.chance.Choose(fitting);
  std::vector<Attribute> attributes;
  for (AttrSpec spec : op.attributes) {
    if (s.inst.Has(spec.id)) attributes.emplace_back(spec.id, s.inst.GetValue(spec.id));
  }
  if (!s.inst.CalledComputations().empty()) s.test.promise = Promise::kNoValues;
  return s.b.Op(op.opcode, s.inst.shape(), s.inst.operands(), attributes);
}

Instruction* OtherOperands(const Subject& s) {
  Operands& operands = s.inst.mutable_operands();
  const std::vector<Instruction*>& earlier = s.b.computation()->instructions();
  if (earlier.empty()) return s.Add();
  Instruction* other = s.chance.Choose(earlier);
  if (operands.empty() || s.chance.OneIn(2)) {
    EditList(s.chance, operands, other);
  } else {
    operands[s.chance.Between(0, std::ssize(operands) - 1)] = other;
  }
  return s.Add();
}

// Adds `inst` as the whole of a fusion, a call or an asynchronous op, `levels` deep.
Instruction* Wrap(Chance& chance, Builder b, Instruction inst, int64_t levels) {
  if (levels == 0) return b.computation()->Add(inst);
  const Operands operands = inst.operands();
  const Shape shape = inst.shape();
  Computation* body = b.module()->AddComputation("wrapped");
  std::vector<Shape> shapes;
  for (Instruction*& operand : inst.mutable_operands()) {
    shapes.push_back(operand->shape());
    operand = Builder(body).Parameter(std::ssize(shapes) - 1, operand->shape());
  }
  body->set_root(Wrap(chance, Builder(body), inst, levels - 1));
  if (chance.OneIn(5)) return b.Op(kCall, shape, operands, {attr::kToApply(body)});
  if (chance.OneIn(2)) {
    return b.Op(kFusion, shape, operands,
                {attr::kFusionKind(FusionKind::kLoop), attr::kCalls(body)});
  }
  const Shape state = Shape::Tuple({Shape::Tuple(shapes), shape, Shape(kU32)});
  return b.Op(kAsyncDone, shape, {b.Op(kAsyncStart, state, operands, {attr::kCalls(body)})});
}

Instruction* Wrapped(const Subject& s) {
  return Wrap(s.chance, s.b, s.inst, s.chance.Between(1, 3));
}

constexpr Mutation kMutations[] = {
    {3, ResultType},  {3, OperandType},   {4, OtherType},  {2, ResultSize},  {3, OperandSize},
    {4, Dynamic},     {3, ResultTuple},   {1, InnerTuple}, {1, OtherLayout}, {7, OtherAttribute},
    {2, OtherOpcode}, {2, OtherOperands}, {3, Wrapped}};

// All that an alias needs is as many bytes on either side.
void AddAlias(Chance& chance, Module& module) {
  const std::vector<Instruction*> parameters = module.entry()->Parameters();
  if (parameters.empty()) return;
  const int64_t results = std::ssize(module.entry()->root()->shape().elements());
  const int64_t result = chance.Between(0, results);
  module.header.aliases.push_back({result < results ? Dims{result} : Dims{},
                                   chance.Between(0, std::ssize(parameters) - 1),
                                   {},
                                   chance.OneIn(2)});
}

// The arguments as one tuple, as some front ends pass them.
void TupleArguments(TestCase& test) {
  Module& module = *test.module;
  test.arguments = {Literal::Tuple(std::move(test.arguments))};
  Builder b(module.AddComputation("tupled"));
  Instruction* all = b.Parameter(0, test.arguments[0].shape());
  Operands elements;
  for (size_t i = 0; i < all->shape().elements().size(); ++i) elements.push_back(b.Element(all, i));
  b.computation()->set_root(b.Inline(*module.entry(), elements));
  module.set_entry(b.computation());
  module.RemoveUnusedComputations();
  for (InputOutputAlias& alias : module.header.aliases) {
    alias.parameter_index = {std::exchange(alias.parameter, 0)};
  }
}

}  // namespace

std::span<const Mutation> Mutations() { return kMutations; }

void MutateModule(Chance& chance, TestCase& test) {
  const Computation& entry = *test.module->entry();
  const Instruction* some = chance.Choose(entry.instructions());
  const int64_t choice = chance.Between(0, 5);
  if (choice == 0 || !some->shape().is_array()) {
    if (chance.OneIn(2)) TupleArguments(test);
    return AddAlias(chance, *test.module);
  }
  if (choice == 1) {
    for (Instruction* parameter : entry.Parameters()) {
      if (chance.OneIn(2)) parameter->set_shape(WithBound(chance, parameter->shape()));
    }
  } else if (choice == 2 && some->shape().element_count() > 1) {
    const int64_t size = chance.Choose(some->dims());
    Resize(test, size, chance.Choose<int64_t>({0, 1, size - 1}));
  } else {
    const ElementType from = some->type();
    Retype(test, from, AnyType(chance));
  }
}

}  // namespace hlocc::generation
