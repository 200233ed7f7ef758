// Random loops, conditionals, calls, scans and maps. Their states are made to tempt a compiler into
// sharing a buffer too early: elements swap, repeat, pass through, and are updated in place while
// still read.

#include "lib/fuzz/generation.h"

namespace hlocc::generation {
namespace {

constexpr int64_t kMaxDepth = 2;

// Every array that crosses into or out of a computation is tamed to this bound.
double CarriedBound(ElementType type) { return std::min(ExactLimit(type), 64.0); }

Instruction* Carried(Generator& g, Value x) {
  return IsInexact(x->type()) ? g.Tame(x, CarriedBound(x->type())).inst : x.inst;
}

Operands SomeCarried(Generator& g) {
  Operands values;
  for (int64_t count = g.Between(1, 4); count > 0; --count) {
    const bool twin = !values.empty() && g.OneIn(2);
    values.push_back(Carried(g, twin ? g.Obtain(values[0]->type(), values[0]->dims()) : g.Any()));
    if (g.OneIn(8)) values.back() = g.b().Splat(values.back()->shape(), 0);
  }
  return values;
}

Values Unpack(Generator& g, Instruction* tuple) {
  Values values;
  for (int64_t i = 0; i < std::ssize(tuple->shape().elements()); ++i) {
    Instruction* element = g.b().Element(tuple, i);
    values.push_back(g.Keep({element, CarriedBound(element->type())}));
  }
  return values;
}

// A value of this shape: one of `present` as it is or with a row rewritten, or anything else.
Instruction* Successor(Generator& g, const Shape& shape, const Values& present, Instruction* row) {
  Values same;
  std::ranges::copy_if(present, std::back_inserter(same),
                       [&](auto& x) { return x->shape() == shape; });
  if (same.empty() || g.OneIn(3)) return Carried(g, g.Obtain(shape.type(), shape.dims()));
  const Value old = g.Choose(same);
  if (g.OneIn(3)) return old.inst;
  if (shape.rank() == 0 || shape.dim(0) == 0 || g.OneIn(2)) {
    return Carried(g, g.Arithmetic(kAdd, old, g.Obtain(shape.type(), shape.dims())));
  }
  Dims window = shape.dims();
  window[0] = 1;
  Operands operands = {old.inst, Carried(g, g.Obtain(shape.type(), window)), row};
  operands.resize(shape.rank() + 2, g.b().SplatInt(row->shape(), 0));
  if (g.OneIn(4)) {
    // The gradient of a row.
    operands[0] = g.b().Splat(shape, 0);
    const Value term = {g.b().Op(kDynamicUpdateSlice, operands), old.bound};
    return Carried(g, g.Arithmetic(kAdd, old, term));
  }
  return g.Keep({g.b().Op(kDynamicUpdateSlice, operands), old.bound}).inst;
}

// As a scan does.
void ReadRow(Generator& g, Value x, Instruction* row) {
  if (x->rank() == 0 || x->dims()[0] == 0) return;
  Dims window = x->dims();
  window[0] = 1;
  Operands operands = {x.inst, row};
  operands.resize(x->rank() + 1, g.b().SplatInt(row->shape(), 0));
  Instruction* slice = g.b().Op(kDynamicSlice, operands, {attr::kDynamicSliceSizes(window)});
  g.Keep({g.b().Reshape(slice, Dims(window.begin() + 1, window.end())), x.bound});
}

Value While(Generator& g) {
  if (g.depth() >= kMaxDepth) return {};
  const Shape counter(g.Choose({kS32, kS32, kS64, kS8}));
  const int64_t step = g.Choose({1, 1, 1, 2, -1});
  const int64_t start = g.Choose({0, 0, 0, 3, -2});
  const int64_t limit = start + step * g.Choose({0, 1, 2, 3, 5, 9, 12}) + g.Between(0, 1);
  const bool known_trips = !g.OneIn(4);
  Operands initial = SomeCarried(g);
  Instruction* first = g.b().SplatInt(counter, start);
  if (!known_trips) {
    Instruction* skip = g.b().Convert(g.Obtain(kPred, {}).inst, counter.type());
    first = g.b().Op(kAdd, {first, skip});
  }
  initial.insert(initial.begin(), first);
  Instruction* state = g.b().Tuple(initial);

  Computation* condition = g.Nest("condition", [&] {
    Instruction* i = g.b().Element(g.b().Parameter(0, state->shape()), 0);
    Direction direction = step > 0 ? g.Choose({Direction::kLt, Direction::kLt, Direction::kLe})
                                   : g.Choose({Direction::kGt, Direction::kGe});
    return g.b().Compare(direction, i, g.b().SplatInt(counter, limit));
  });
  Computation* body = g.Nest("body", [&] {
    const Values present = Unpack(g, g.b().Parameter(0, state->shape()));
    Instruction* i = present[0].inst;
    if (g.OneIn(2)) ReadRow(g, g.Choose(present), i);
    g.AddOps(g.Between(0, 5));
    Operands next = {g.b().Op(kAdd, {i, g.b().SplatInt(counter, step)})};
    for (const Value& element : std::span(present).subspan(1)) {
      next.push_back(g.OneIn(4) ? element.inst : Successor(g, element->shape(), present, i));
    }
    return g.b().Tuple(next);
  });
  Instruction* loop = g.b().Op(kWhile, {state}, {attr::kCondition(condition), attr::kBody(body)});
  if (g.OneIn(8)) {
    // The same body again, on the first loop's results.
    for (int64_t i = 1; i < std::ssize(initial); ++i) initial[i] = g.b().Element(loop, i);
    loop = g.b().Clone(*loop, {g.b().Tuple(initial)});
  }
  Instruction* one = g.b().Element(loop, g.Between(1, std::ssize(initial) - 1));
  if (g.OneIn(2)) Unpack(g, loop);
  return {one, CarriedBound(one->type())};
}

Computation* Branch(Generator& g, const Shape& argument, const Shape& result) {
  return g.Nest("branch", [&] {
    const Values present = Unpack(g, g.b().Parameter(0, argument));
    g.AddOps(g.Between(0, 3));
    Instruction* row = g.b().SplatInt(Shape(kS32), 1);
    Operands results;
    for (const Shape& shape : result.elements())
      results.push_back(Successor(g, shape, present, row));
    return g.b().Tuple(results);
  });
}

Value Conditional(Generator& g) {
  if (g.depth() >= kMaxDepth) return {};
  Instruction* argument = g.b().Tuple(SomeCarried(g));
  const Shape& shape = argument->shape();
  const int64_t count = g.Choose({1, 1, 2, 2, 2, 3});
  Operands operands = {count == 2 && g.OneIn(2) ? g.Obtain(kPred, {}).inst : g.Index(count)};
  std::vector<Computation*> branches;
  for (int64_t i = 0; i < count; ++i) {
    operands.push_back(g.OneIn(3) ? g.b().Tuple(SomeCarried(g)) : argument);
    branches.push_back(Branch(g, operands.back()->shape(), shape));
  }
  Instruction* result = nullptr;
  if (count == 1 && g.OneIn(2)) {
    result = g.b().Op(kCall, {operands[1]}, {attr::kToApply(branches[0])});
  } else if (count == 1 && g.OneIn(2)) {
    result = g.b().Op(kFusion, {operands[1]},
                      {attr::kFusionKind(FusionKind::kLoop), attr::kCalls(branches[0])});
  } else if (operands[0]->type() == kPred) {
    result = g.b().Op(kConditional, operands,
                      {attr::kTrueComputation(branches[0]), attr::kFalseComputation(branches[1])});
  } else {
    result = g.b().Op(kConditional, operands, {attr::kBranchComputations(branches)});
  }
  Instruction* one = g.b().Element(result, 0);
  if (g.OneIn(2)) Unpack(g, result);
  return {one, CarriedBound(one->type())};
}

// A computation of some ops on parameters of these shapes. `finish` makes its root from them.
Computation* Function(Generator& g, const std::vector<Shape>& shapes,
                      absl::FunctionRef<Instruction*(const Values&)> finish) {
  return g.Nest("function", [&] {
    Values parameters;
    for (const Shape& shape : shapes) {
      Instruction* parameter = g.b().Parameter(std::ssize(parameters), shape);
      parameters.push_back(g.Keep({parameter, CarriedBound(shape.type())}));
    }
    g.AddOps(g.Between(0, 3));
    return finish(parameters);
  });
}

// A fusion as another compiler might have left it, or as no compiler would.
Value Fusion(Generator& g) {
  if (g.depth() >= kMaxDepth) return {};
  const Operands operands = SomeCarried(g);
  std::vector<Shape> shapes;
  for (const Instruction* operand : operands) shapes.push_back(operand->shape());
  Value root;
  Computation* body = Function(g, shapes, [&](const Values&) { return (root = g.Any()).inst; });
  const FusionKind kind =
      g.Choose({FusionKind::kLoop, FusionKind::kInput, FusionKind::kOutput, FusionKind::kCustom});
  return {g.b().Op(kFusion, operands, {attr::kFusionKind(kind), attr::kCalls(body)}), root.bound};
}

// The body runs for each element or row, and may have arrays and loops of its own.
bool IsCheapToRepeat(Generator& g, int64_t times) {
  return g.depth() == 0 && times * g.max_elements() <= 20'000;
}

Value Map(Generator& g) {
  Instruction* x = Carried(g, g.Any());
  if (!IsCheapToRepeat(g, x->shape().element_count())) return {};
  Instruction* y = Carried(g, g.Obtain(g.Type(), x->dims()));
  Value root;
  Computation* body = Function(g, {Shape(x->type()), Shape(y->type())}, [&](const Values& p) {
    return (root = g.Arithmetic(kAdd, p[0], g.Obtain(x->type(), {}))).inst;
  });
  return {g.b().Op(kMap, {x, y}, {attr::kDimensions(Iota(x->rank())), attr::kToApply(body)}),
          root.bound};
}

Value Scan(Generator& g) {
  Instruction* x = Carried(g, g.AnyOfRank(1));
  const int64_t dim = g.Between(0, x->rank() - 1);
  if (!IsCheapToRepeat(g, x->dims()[dim])) return {};
  const Shape row(x->type(), Pick(x->dims(), OtherDims(x->rank(), {dim})));
  Instruction* carry = Carried(g, g.Obtain(row.type(), row.dims()));
  Computation* step = Function(g, {row, row}, [&](const Values& p) {
    Instruction* sum = Carried(g, g.Arithmetic(kAdd, p[1], g.Obtain(row.type(), row.dims())));
    return g.b().Tuple({g.Choose({sum, sum, p[1].inst}), g.Choose({sum, sum, p[0].inst})});
  });
  Instruction* scan = g.b().Op(kScan, {x, carry},
                               {attr::kDimensions({dim}), attr::kNumCarries(1),
                                attr::kIsReverse(g.OneIn(3)), attr::kToApply(step)});
  return g.Choose(Unpack(g, scan));
}

Value MapOrScan(Generator& g) { return g.OneIn(2) ? Map(g) : Scan(g); }

constexpr OpMaker kMakers[] = {{5, While}, {3, Conditional}, {1, Fusion}, {1, MapOrScan}};

}  // namespace

std::span<const OpMaker> ControlFlowMakers() { return kMakers; }

}  // namespace hlocc::generation
