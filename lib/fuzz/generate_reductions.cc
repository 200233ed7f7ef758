// Random reductions, windows and products, and the row-wise chains of them that fuse in
// tiles.

#include <cmath>

#include "lib/fuzz/generation.h"

namespace hlocc::generation {
namespace {

// What the evaluator does in a moment.
constexpr int64_t kMaxWindowTerms = 2'500'000;
int64_t MaxProducts(const Generator& g) {
  return std::clamp<int64_t>(g.max_elements() * 100, 100'000, 40'000'000);
}

// An input with a reducer and its identity, such that `terms` elements combine alike in any order.
struct Folding {
  Value input;
  Instruction* init;
  Computation* reducer;
  double bound;
};

Folding ChooseFolding(Generator& g, Value x, int64_t terms) {
  Opcode opcode = IsComplex(x->type()) ? kAdd : g.Choose({kAdd, kAdd, kAdd, kMaximum, kMinimum});
  if (!IsInexact(x->type()) && g.OneIn(3)) opcode = g.Choose({kOr, kXor, kAnd, kMultiply});
  if (opcode == kAdd) x = g.Summable(x, terms);
  const bool idempotent = opcode == kMaximum || opcode == kMinimum;
  Value init = {g.b().Splat(Shape(x->type()), opcode == kMultiply ? 1 : opcode == kAnd ? -1 : 0)};
  if (idempotent && g.OneIn(2)) init = g.Obtain(x->type(), {});
  const double copies = opcode == kAdd ? static_cast<double>(std::max<int64_t>(terms, 1)) : 1;
  return {x, init.inst, g.b().Reducer(opcode, x->type()), std::max(x.bound * copies, init.bound)};
}

Value ReduceOver(Generator& g, Value x, const Dims& dims) {
  const Folding f = ChooseFolding(g, x, Product(Pick(x->dims(), dims)));
  return {g.b().Op(kReduce, {f.input.inst, f.init},
                   {attr::kDimensions(dims), attr::kToApply(f.reducer)}),
          f.bound};
}

Value Reduce(Generator& g) {
  Value x = g.AnyOfRank(1);
  if (g.OneIn(6)) x.inst = g.b().Transpose(x.inst, g.Permutation(x->rank()));
  return ReduceOver(g, x, g.OneIn(2) ? Dims{g.Between(0, x->rank() - 1)} : g.SomeDims(x->rank()));
}

// Two reductions in one op.
Value Statistics(Generator& g) {
  const Value x = g.AnyOfRank(1);
  const Dims dims = g.SomeDims(x->rank());
  const int64_t terms = Product(Pick(x->dims(), dims));
  const Folding first = ChooseFolding(g, x, terms);
  const Folding second = ChooseFolding(g, g.Obtain(g.Type(), x->dims()), terms);
  Computation* both = g.Nest("both", [&] {
    Builder& b = g.b();
    Operands p;
    for (int i = 0; i < 4; ++i)
      p.push_back(b.Parameter(i, (i % 2 == 0 ? first : second).init->shape()));
    return b.Tuple({b.Inline(*first.reducer, Operands{p[0], p[2]}),
                    b.Inline(*second.reducer, Operands{p[1], p[3]})});
  });
  Instruction* results =
      g.b().Op(kReduce, {first.input.inst, second.input.inst, first.init, second.init},
               {attr::kDimensions(dims), attr::kToApply(both)});
  g.Keep({g.b().Element(results, 0), first.bound});
  return {g.b().Element(results, 1), second.bound};
}

// As a softmax or a normalization does: each element with a statistic of its row.
Value Normalized(Generator& g, Value x, const Dims& dims) {
  Value row = ReduceOver(g, x, dims);
  if (x->type() != kPred && g.OneIn(2)) row.inst = g.b().Op(kNegate, {row.inst});
  row.inst = g.b().Broadcast(row.inst, x->dims(), OtherDims(x->rank(), dims));
  return g.Arithmetic(x->type() == kPred ? kXor : kSubtract, g.Convert(x, row->type()), row);
}

Value Normalize(Generator& g) {
  const Value x = g.AnyOfRank(2);
  return Normalized(g, x, g.OneIn(3) ? g.SomeDims(x->rank()) : Dims{x->rank() - 1});
}

// Mostly as a network has it. But a window may be as large as its input, as in the gradient of
// weights, and so may the padding, which then holds whole windows.
WindowDim ChooseWindow(Generator& g, int64_t size, bool plain) {
  WindowDim dim = {g.Between(1, 3), g.Choose({1, 1, 2, 3})};
  if (g.OneIn(4)) dim.size = g.Choose<int64_t>({4, 5, 7, std::clamp<int64_t>(size, 1, 12)});
  const int64_t crop = !plain && g.OneIn(5) ? -std::min<int64_t>(size / 3, 3) : 0;
  const int64_t most = !plain && g.OneIn(3) ? dim.size + 2 : dim.size - 1;
  if (g.OneIn(2)) dim.pad_low = g.Between(crop, most);
  if (g.OneIn(2)) dim.pad_high = g.Between(crop, most);
  if (!plain && g.OneIn(5)) dim.base_dilation = g.Between(2, 3);
  if (!plain && g.OneIn(6)) dim.window_dilation = g.Between(2, 3);
  // An empty result tests little.
  const int64_t room = (size - 1) * dim.base_dilation + dim.pad_low + dim.pad_high;
  if (!g.OneIn(8)) dim.size = std::clamp<int64_t>(room / dim.window_dilation + 1, 1, dim.size);
  if (plain) dim.pad_low = std::min(dim.pad_low, dim.size - 1);
  if (plain) dim.pad_high = std::min(dim.pad_high, dim.size - 1);
  return dim;
}

Value MaybePadded(Generator& g, Value x, const Dims& dims, Instruction* fill) {
  if (!g.OneIn(4)) return x;
  std::vector<PadDim> padding(x->rank());
  for (int64_t d : dims) {
    padding[d] = {g.Between(x->dims()[d] > 0 ? -1 : 0, 2), g.Between(0, 2), g.OneIn(4) ? 1 : 0};
  }
  return {g.b().Op(kPad, {x.inst, fill}, {attr::kPadding(padding)}), x.bound};
}

Value ReduceWindow(Generator& g) {
  const Value x = g.AnyOfRank(1);
  std::vector<WindowDim> window(x->rank());
  const Dims dims = g.SomeDims(x->rank());
  const int64_t along = g.Between(0, x->rank() - 1);
  const int64_t length = x->dims()[along];
  if (length > 0 && length * x->shape().element_count() < kMaxWindowTerms && g.OneIn(3)) {
    window[along].size = length;  // A cumulative op.
    (g.OneIn(4) ? window[along].pad_high : window[along].pad_low) = length - 1;
  } else {
    for (int64_t d : dims) window[d] = ChooseWindow(g, x->dims()[d], false);
  }
  int64_t terms = 1;
  for (const WindowDim& dim : window) terms *= dim.size;
  if (terms * x->shape().element_count() > kMaxWindowTerms) return {};
  const Folding f = ChooseFolding(g, x, terms);
  Instruction* input = MaybePadded(g, f.input, dims, f.init).inst;
  return {
      g.b().Op(kReduceWindow, {input, f.init}, {attr::kWindow(window), attr::kToApply(f.reducer)}),
      f.bound};
}

Value SelectAndScatter(Generator& g) {
  const Value x = g.Keys(g.AnyOfRank(1));
  if (x->shape().element_count() == 0) return {};
  std::vector<WindowDim> window(x->rank());
  int64_t terms = 1;
  for (int64_t d : g.SomeDims(x->rank())) {
    window[d] = ChooseWindow(g, x->dims()[d], true);
    terms *= window[d].size;
  }
  if (3 * static_cast<double>(terms + 1) > ExactLimit(x->type()) ||
      terms * x->shape().element_count() > kMaxWindowTerms)
    return {};
  const Shape scalar(x->type());
  Instruction* zero = g.b().Splat(scalar, 0);
  Computation* add = g.b().Reducer(kAdd, x->type());
  const Dims pooled =
      g.b().Op(kReduceWindow, {x.inst, zero}, {attr::kWindow(window), attr::kToApply(add)})->dims();
  const Value source = g.Summable(g.Obtain(x->type(), pooled), terms);
  Computation* select = g.Nest("select", [&] {
    Instruction* first = g.b().Parameter(0, scalar);
    return g.b().Compare(g.Choose({Direction::kGe, Direction::kGe, Direction::kGt, Direction::kLe}),
                         first, g.b().Parameter(1, scalar));
  });
  return {g.b().Op(kSelectAndScatter, {x.inst, source.inst, zero},
                   {attr::kWindow(window), attr::kSelect(select), attr::kScatter(add)}),
          source.bound * static_cast<double>(terms)};
}

Value Factor(Generator& g, Value x) {
  const ElementType type = x->type();
  return BitWidth(type) < 8 || type == kPred ? g.Convert(x, kF32) : x;
}

// The same values, as a transpose that does not cancel.
Value ThroughTranspose(Generator& g, Value x) {
  const Dims order = g.Permutation(x->rank());
  Instruction* stored = g.b().Op(kOptBarrier, {g.b().Transpose(x.inst, order)});
  return {g.b().Transpose(stored, InversePermutation(order)), x.bound};
}

// Products are summed in f32 or wider and rounded once, so a narrow result may lose its bound.
Value SumOfProducts(Generator& g, Opcode opcode, Value x, Value y, int64_t terms,
                    bool may_transpose, std::vector<Attribute> attributes) {
  const ElementType type = x->type();
  const auto count = static_cast<double>(std::max<int64_t>(terms, 1) * (IsComplex(type) ? 2 : 1));
  const double room = ExactLimit(IsNarrowFloat(type) ? kF32 : type) / count;
  if (IsInexact(type) && std::max(x.bound, 1.0) * std::max(y.bound, 1.0) > room) {
    x = g.Tame(x, std::sqrt(room));
    y = g.Tame(y, std::sqrt(room));
  }
  if (g.OneIn(8)) x = ThroughTranspose(g, x);
  if (g.OneIn(8)) y = ThroughTranspose(g, y);
  Instruction* sum = g.b().Op(opcode, {x.inst, y.inst}, std::move(attributes));
  if (BitWidth(type) == 8 || (BitWidth(type) == 16 && g.OneIn(2))) {
    sum->set_shape(sum->shape().WithType(IsFloat(type) ? kF32 : IntegerType(32, IsSigned(type))));
  }
  const double bound = IsInexact(type) ? x.bound * y.bound * count : 0;
  if (may_transpose && g.OneIn(5)) sum = g.b().Transpose(sum, g.Permutation(sum->rank()));
  return g.Loose({sum, bound <= ExactLimit(sum->type()) ? bound : kUnbounded});
}

Value DotWith(Generator& g, Value x, const Dims& batch, const Dims& summed, const Dims& columns,
              bool shuffled) {
  const Dims shared = Pick(x->dims(), Concat(batch, summed));
  const Dims sizes = Concat(shared, columns);
  const Dims result = Concat(Pick(x->dims(), OtherDims(x->rank(), summed)), columns);
  if (!g.Fits(sizes) || !g.Fits(result) || result.size() > 5 ||
      x->shape().element_count() * Product(columns) > MaxProducts(g)) {
    return x;
  }
  const Dims order = shuffled ? g.Permutation(std::ssize(sizes)) : Iota(std::ssize(sizes));
  const Dims places = InversePermutation(order);
  const auto first_summed = places.begin() + std::ssize(batch);
  x = Factor(g, x);
  Value y = g.Obtain(x->type(), Pick(sizes, order));
  Dims dims[2][2] = {
      {batch, summed},
      {Dims(places.begin(), first_summed), Dims(first_summed, first_summed + std::ssize(summed))}};
  const int64_t terms = Product(Pick(x->dims(), summed));
  if (shuffled && g.OneIn(3)) std::swap(x, y), std::swap(dims[0], dims[1]);
  return SumOfProducts(g, kDot, x, y, terms, shuffled,
                       {attr::kLhsBatchDims(dims[0][0]), attr::kLhsContractingDims(dims[0][1]),
                        attr::kRhsBatchDims(dims[1][0]), attr::kRhsContractingDims(dims[1][1])});
}

Value Dot(Generator& g) {
  const Value x = g.AnyOfRank(g.Between(1, 2));
  Dims order = g.Permutation(x->rank());
  const auto take = [&](int64_t most) {
    const Dims taken(order.end() - std::min(most, std::ssize(order)), order.end());
    order.resize(order.size() - taken.size());
    return taken;
  };
  const Dims summed = take(g.Choose({1, 1, 1, 1, 1, 2, 0}));
  const Dims batch = take(g.Choose({0, 0, 0, 1, 1, 2}));
  return DotWith(g, x, batch, summed, g.Sizes(g.Choose({1, 1, 1, 0, 2})), true);
}

// Products and row statistics in turn, as in attention and in a perceptron.
Value RowChain(Generator& g) {
  Value x = g.AnyOfRank(2);
  const Dims batch = g.OneIn(2) ? Iota(x->rank() - 2) : Dims{};
  const bool has_products = !g.OneIn(3);
  for (int64_t step = g.Between(2, 5); step > 0; --step) {
    const Dims last = {x->rank() - 1};
    x = has_products && step % 2 == 1 ? DotWith(g, x, batch, last, {g.Size()}, false)
                                      : Normalized(g, x, last);
    if (g.OneIn(2)) x = g.Arithmetic(kAdd, x, g.Obtain(x->type(), x->dims()));
    if (g.OneIn(5)) g.Keep(x);
  }
  return x;
}

Value Convolution(Generator& g) {
  Value x = Factor(g, g.AnyOfRank(g.Choose({2, 3, 3, 4, 4, 4, 4, 5})));
  const int64_t rank = x->rank();
  if (x->shape().element_count() == 0) return {};
  // Batch, spatial dimensions and features, mostly in that order.
  const auto layout = [&] { return g.OneIn(3) ? g.Permutation(rank) : Iota(rank); };
  const auto middle = [](const Dims& d) { return Dims(d.begin() + 1, d.end() - 1); };
  const Dims in = layout();
  const Dims out = layout();
  Dims kernel = layout();
  std::rotate(kernel.begin(), kernel.end() - 2, kernel.end() - 1);
  const ConvLabels labels = {in[0],          in.back(), middle(in), kernel[0],  kernel.back(),
                             middle(kernel), out[0],    out.back(), middle(out)};
  const int64_t features = x->dims()[in.back()];
  const int64_t groups = g.OneIn(4) ? features : features % 2 == 0 && g.OneIn(4) ? 2 : 1;
  const int64_t batch_groups = groups == 1 && g.OneIn(8) ? x->dims()[in[0]] : 1;
  const int64_t all_groups = groups * batch_groups;
  const int64_t outputs =
      all_groups * (all_groups > 2 ? g.Choose({1, 1, 2}) : std::max<int64_t>(g.Size(), 1));
  std::vector<WindowDim> window;
  Dims sizes = {features / groups};
  for (int64_t d : labels.input_spatial) {
    window.push_back(ChooseWindow(g, x->dims()[d], false));
    window.back().reversed = g.OneIn(8);
    sizes.push_back(window.back().size);
  }
  const int64_t terms = Product(sizes);
  int64_t positions = x->dims()[in[0]];
  for (size_t i = 0; i < window.size(); ++i) {
    const WindowDim& w = window[i];
    const int64_t size = x->dims()[labels.input_spatial[i]];
    positions *= std::max<int64_t>((size * w.base_dilation + w.pad_low + w.pad_high) / w.stride, 1);
  }
  sizes.push_back(outputs);
  if (std::max(positions * outputs, Product(sizes)) > std::max<int64_t>(g.max_elements(), 2000) ||
      positions * outputs * terms > MaxProducts(g)) {
    return {};
  }
  Value y = g.Obtain(x->type(), Pick(sizes, InversePermutation(kernel)));
  if (g.OneIn(5)) y.inst = g.b().Op(kReverse, {y.inst}, {attr::kDimensions(labels.kernel_spatial)});
  x = MaybePadded(g, x, labels.input_spatial, g.b().Splat(Shape(x->type()), 0));
  return SumOfProducts(g, kConvolution, x, y, terms, /*may_transpose=*/true,
                       {attr::kWindow(window), attr::kDimLabels(labels),
                        attr::kFeatureGroupCount(groups), attr::kBatchGroupCount(batch_groups)});
}

constexpr OpMaker kMakers[] = {{6, Reduce},       {3, Normalize},        {1, Statistics},
                               {3, ReduceWindow}, {1, SelectAndScatter}, {6, Dot},
                               {3, RowChain},     {5, Convolution}};

}  // namespace

std::span<const OpMaker> ReductionMakers() { return kMakers; }
OpMaker RowChainMaker() { return {1, RowChain}; }

}  // namespace hlocc::generation
