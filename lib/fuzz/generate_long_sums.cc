// Folds and products of very many inexact terms of one sign, whose error must not grow with their
// number. The length is mostly a prime, which no blocks divide. The terms are mostly all alike, as
// each addition then rounds the same way and the errors do not cancel.
//
// The reference computes the same module in f64. So a narrow term is only moved, never computed,
// and a narrow sum is the result as it is.

#include <cmath>
#include <cstring>

#include "lib/fuzz/generation.h"

namespace hlocc::generation {
namespace {

// What the reference gets through in some hundredths of a second.
constexpr int64_t kMaxTerms = 2'000'000;

bool IsPrime(int64_t n) {
  for (int64_t divisor = 2; divisor * divisor <= n; ++divisor) {
    if (n % divisor == 0) return false;
  }
  return true;
}

// Up to about `most`.
int64_t LongSize(Generator& g, int64_t most) {
  const int64_t factor = g.Choose({1, 1, 1, 1, 2, 64, 1000});
  int64_t size = std::max<int64_t>(g.Between(most / 2, most) / factor >> g.Between(0, 3), 2);
  while (!IsPrime(size)) ++size;
  return size * factor;
}

// Those beside the long one.
Dims ShortSizes(Generator& g) {
  Dims sizes(g.Choose({0, 1, 1, 2}));
  for (int64_t& size : sizes)
    size = sizes.size() > 1 ? g.Between(1, 5) : g.Choose({2, 3, 8, 17, 32, 70});
  return sizes;
}

ElementType SumType(Generator& g) { return g.Choose({kF32, kF32, kF32, kF32, kBF16, kF16, kC64}); }

// Positive numbers that repeat after `period`.
Literal Pattern(Generator& g, const Shape& shape, int64_t period) {
  // Millions of them must not overflow.
  const double scale = shape.type() == kF16 ? 0x1p-7 : 1;
  const double typical = scale * g.Choose({0.1, 0.1, 0.7, 1.0 / 3, 1.1});
  const int width = ByteWidth(shape.type());
  Literal literal(shape);
  const int64_t count = shape.element_count();
  for (int64_t i = 0; i < std::min(period, count); ++i) {
    const double value =
        i == 0 ? typical : typical * static_cast<double>(g.Between(500, 1500)) / 1000;
    IsComplex(shape.type()) ? literal.SetComplex(i, {value, value / 3})
                            : literal.SetDouble(i, value);
  }
  for (int64_t done = period; done < count; done *= 2) {
    std::memcpy(literal.mutable_data() + done * width, literal.data(),
                std::min(done, count - done) * width);
  }
  return literal;
}

// An argument, or copies of a small one.
Instruction* Terms(Generator& g, ElementType type, const Dims& sizes) {
  Builder& b = g.b();
  const int64_t period = g.Choose({1, 1, 1, 7, 1009});
  const int64_t count = Product(sizes);
  if (g.OneIn(2)) return g.Argument(Pattern(g, Shape(type, sizes), period));
  if (period == 1) {
    Instruction* all = b.Broadcast(g.Argument(Pattern(g, Shape(type), 1)), sizes);
    return g.OneIn(2) ? all : b.Op(kOptBarrier, {all});
  }
  const Dims rows = {CeilDiv(count, period), period};
  Instruction* all = b.Broadcast(g.Argument(Pattern(g, Shape(type, {period}), period)), rows, {1});
  return b.Reshape(b.SliceInDim(b.Reshape(all, {Product(rows)}), 0, 0, count), sizes);
}

// Associative ways to combine positive numbers, whose identity is 0 but for the last.
using Combine = Instruction* (*)(Builder&, Instruction*, Instruction*);

Instruction* Add(Builder& b, Instruction* x, Instruction* y) { return b.Op(kAdd, {x, y}); }

Instruction* AddSaturating(Builder& b, Instruction* x, Instruction* y) {
  return b.Op(kMinimum, {Add(b, x, y), b.Splat(x->shape(), 0x1p30)});
}

Instruction* Hypotenuse(Builder& b, Instruction* x, Instruction* y) {
  const Operands squares = {b.Op(kMultiply, {x, x}), b.Op(kMultiply, {y, y})};
  return b.Op(kSqrt, {b.Op(kAdd, squares)});
}

Instruction* LogAddExp(Builder& b, Instruction* x, Instruction* y) {
  Instruction* gap = b.Op(kSubtract, {x, y});
  Instruction* ratio = b.Op(kExponential, {b.Op(kNegate, {b.Op(kAbs, {gap})})});
  Instruction* larger = b.Op(kMaximum, {x, y});
  Instruction* sum = Add(b, larger, b.Op(kLogPlusOne, {ratio}));
  return b.Select(b.Compare(Direction::kNe, gap, gap), larger, sum);
}

// A reducer with its identities, for one array or two.
struct Fold {
  Fold(Generator& g, int64_t arrays) : type(SumType(g)), arrays(arrays) {
    if (!IsComplex(type) && g.OneIn(4)) combine = g.Choose({AddSaturating, Hypotenuse, LogAddExp});
  }

  // A step of the reference takes about as long as the reducer is.
  int64_t MaxTerms() const { return kMaxTerms / arrays / (combine == Add ? 1 : 6); }

  Instruction* Make(Generator& g, Opcode opcode, const Dims& sizes, Attribute along) const {
    Operands operands;
    for (int64_t i = 0; i < arrays; ++i) {
      Instruction* x = Terms(g, type, sizes);
      if (type == kF32 && combine == Add && g.OneIn(4)) {
        x = g.OneIn(2) ? g.b().Op(kMultiply, {x, x}) : g.b().Op(kNegate, {x});
      }
      operands.push_back(x);
    }
    operands.resize(2 * arrays, g.b().Splat(Shape(type), combine == LogAddExp ? -kUnbounded : 0));
    Computation* reducer = g.Nest("combine", [&] {
      Operands p;
      for (int64_t i = 0; i < 2 * arrays; ++i) p.push_back(g.b().Parameter(i, Shape(type)));
      Operands results;
      for (int64_t i = 0; i < arrays; ++i) results.push_back(combine(g.b(), p[i], p[arrays + i]));
      return arrays == 1 ? results[0] : g.b().Tuple(results);
    });
    return g.b().Op(opcode, operands, {std::move(along), attr::kToApply(reducer)});
  }

  ElementType type;
  int64_t arrays;
  Combine combine = Add;
};

Instruction* Reduce(Generator& g) {
  const Fold fold(g, g.Choose({1, 1, 1, 2}));
  const Dims kept = ShortSizes(g);
  const int64_t most = fold.MaxTerms() / Product(kept);
  const int64_t second = g.Choose<int64_t>({3, 16, std::llround(std::sqrt(most))});
  const Dims reduced =
      g.OneIn(3) ? Dims{LongSize(g, most / second), second} : Dims{LongSize(g, most)};
  const Dims sizes = Concat(reduced, kept);
  const Dims places = g.Permutation(std::ssize(sizes));
  Dims dims(places.begin(), places.begin() + std::ssize(reduced));
  std::ranges::sort(dims);
  return fold.Make(g, kReduce, Pick(sizes, InversePermutation(places)), attr::kDimensions(dims));
}

Instruction* AlongOneDim(Generator& g, const Fold& fold, Dims sizes, int64_t length,
                         WindowDim along) {
  const int64_t dim = g.Between(0, std::ssize(sizes));
  sizes.insert(sizes.begin() + dim, length);
  std::vector<WindowDim> window(sizes.size());
  window[dim] = along;
  return fold.Make(g, kReduceWindow, sizes, attr::kWindow(window));
}

// A few long windows, side by side or overlapping.
Instruction* Pool(Generator& g) {
  const Fold fold(g, g.Choose({1, 1, 1, 2}));
  const Dims sizes = ShortSizes(g);
  const int64_t count = g.Between(1, 4);
  const int64_t size = LongSize(g, fold.MaxTerms() / 2 / count / Product(sizes));
  const int64_t stride = g.Choose<int64_t>({1, 3, size});
  return AlongOneDim(g, fold, sizes, size + (count - 1) * stride, {size, stride});
}

Instruction* RunningSum(Generator& g) {
  const Fold fold(g, 1);
  const Dims sizes = ShortSizes(g);
  WindowDim window = {LongSize(g, fold.MaxTerms() / 2 / Product(sizes))};
  (g.OneIn(2) ? window.pad_low : window.pad_high) = window.size - 1;
  return AlongOneDim(g, fold, sizes, window.size, window);
}

Instruction* MaybeWidened(Generator& g, Instruction* product) {
  if (IsNarrowFloat(product->type()) && g.OneIn(2))
    product->set_shape(product->shape().WithType(kF32));
  return product;
}

// Of vectors, of skinny matrices, or of whole tiles.
Instruction* Dot(Generator& g) {
  const ElementType type = SumType(g);
  const Dims batch = g.OneIn(5) ? Dims{g.Between(2, 3)} : Dims{};
  const int64_t widths[] = {g.Choose({0, 0, 2, 6, 16, 25}), g.Choose({0, 0, 3, 8, 16, 33})};
  const int64_t depth = LongSize(g, 2 * kMaxTerms / (widths[0] + widths[1] + 2) / Product(batch));
  Operands operands;
  Dims summed[2];
  for (int side = 0; side < 2; ++side) {
    Dims sizes = widths[side] > 0 ? Concat(batch, {widths[side]}) : batch;
    summed[side] = {g.Between(std::ssize(batch), std::ssize(sizes))};
    sizes.insert(sizes.begin() + summed[side][0], depth);
    operands.push_back(Terms(g, type, sizes));
  }
  const Dims first = Iota(std::ssize(batch));
  return MaybeWidened(g,
                      g.b().Op(kDot, operands,
                               {attr::kLhsBatchDims(first), attr::kLhsContractingDims(summed[0]),
                                attr::kRhsBatchDims(first), attr::kRhsContractingDims(summed[1])}));
}

// Deep in its features, or in its window as the gradient of weights is.
Instruction* Convolution(Generator& g) {
  const ElementType type = SumType(g);
  const int64_t batch = g.Choose({1, 1, 2, 6});
  const int64_t groups = g.Choose({1, 1, 1, 4});
  const int64_t outputs = groups * g.Choose({1, 3, groups == 1 ? 16 : 1});
  const int64_t positions = g.Between(1, 3);
  int64_t size = g.Between(1, 3);
  int64_t features = LongSize(g, kMaxTerms / (size + positions) / (batch * groups + outputs));
  if (g.OneIn(2)) std::swap(size, features);
  const Operands operands = {Terms(g, type, {batch, size + positions - 1, features * groups}),
                             Terms(g, type, {size, features, outputs})};
  return MaybeWidened(g, g.b().Op(kConvolution, operands,
                                  {attr::kWindow({{size}}), attr::kFeatureGroupCount(groups),
                                   attr::kDimLabels({0, 2, {1}, 1, 2, {0}, 0, 2, {1}})}));
}

// Many updates to each of a few places, as in a weighted histogram.
Instruction* Scatter(Generator& g) {
  Builder& b = g.b();
  const ElementType type = SumType(g);
  const Dims row = g.OneIn(2) ? Dims{} : Dims{g.Choose({2, 8, 17})};
  const int64_t places = g.Between(1, 3);
  const Shape counts(kS32, {LongSize(g, kMaxTerms / (Product(row) + 5))});
  Instruction* indices = b.Op(kRemainder, {b.Iota(counts, 0), b.SplatInt(counts, places)});
  const Operands operands = {b.Splat(Shape(type, Concat({places}, row)), 0), indices,
                             Terms(g, type, Concat(counts.dims(), row))};
  return b.Op(kScatter, operands,
              {attr::kUpdateWindowDims(Dims(row.size(), 1)), attr::kInsertedWindowDims({0}),
               attr::kScatterDimsToOperandDims({0}), attr::kIndexVectorDim(1),
               attr::kToApply(b.Reducer(kAdd, type))});
}

}  // namespace

Instruction* LongSum(Generator& g) {
  return g.Choose(
      {Reduce, Reduce, Reduce, Pool, RunningSum, RunningSum, Dot, Dot, Convolution, Scatter})(g);
}

}  // namespace hlocc::generation
