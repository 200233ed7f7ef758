// The FFT code of each target is kept short by saying everything else in HLO, where transposes and
// factors fuse with their neighbours and every step runs in parallel.
//
// Several dimensions are transformed one after another. A line that is too long for the target is
// folded into a matrix (the four-step method). A length with a
// large prime factor becomes a convolution of a power-of-two length (Bluestein's method). All are
// O(n log n).
#include "passes/kernels/decompose_ffts.h"

#include <bit>
#include <numbers>

#include "lib/ir/rewrite.h"
#include "passes/common/expansion.h"
#include "passes/planning/fft_form.h"

namespace hlocc {
namespace {

constexpr int64_t kMaxPointsOfOneTable = 4096;

bool IsSmooth(int64_t points) {
  return std::ranges::all_of(FftRadices(points), [](int64_t p) { return p <= kMaxFftRadix; });
}

// The largest divisor of `n` that is at most its square root.
int64_t SmallerFactor(int64_t n) {
  int64_t factor = 1;
  for (int64_t divisor = 2; divisor * divisor <= n; ++divisor) {
    if (n % divisor == 0) factor = divisor;
  }
  return factor;
}

// Builds transforms in one direction and precision. A line is a row of a matrix.
class Decomposer {
 public:
  Decomposer(Builder& b, const FftTarget& target, ElementType real, bool inverse)
      : b_(b), target_(target), real_(real), inverse_(inverse) {}

  bool TargetTakes(int64_t lines, int64_t points) const {
    return points >= 2 && points <= target_.max_points(lines, real_) && IsSmooth(points);
  }

  bool TargetTakesReal(int64_t lines, int64_t length) const {
    return length % 2 == 0 && TargetTakes(lines, length / 2);
  }

  Instruction* ComplexLines(Instruction* x) {
    const int64_t n = x->dims()[1];
    if (n == 1) return x;
    if (TargetTakes(x->dims()[0], n)) return Fft(x, inverse_ ? FftType::kIfft : FftType::kFft, n);
    return IsSmooth(n) ? FourStep(x) : Bluestein(x);
  }

  Instruction* RealToComplexLines(Instruction* x) {
    const int64_t n = x->dims()[1];
    if (TargetTakesReal(x->dims()[0], n)) return Fft(x, FftType::kRfft, n);
    Instruction* complex = b_.Op(Opcode::kComplex, {x, b_.Splat(x->shape(), 0)});
    return b_.SliceInDim(ComplexLines(complex), 1, 0, n / 2 + 1);
  }

  Instruction* ComplexToRealLines(Instruction* x, int64_t n) {
    if (TargetTakesReal(x->dims()[0], n)) return Fft(x, FftType::kIrfft, n);
    if (n > 2) {
      Instruction* mirrored =
          b_.Op(Opcode::kReverse, {b_.SliceInDim(x, 1, 1, (n + 1) / 2)}, {attr::kDimensions({1})});
      x = b_.Concatenate({x, Conjugate(mirrored)}, 1);
    }
    return b_.Op(Opcode::kReal, {ComplexLines(x)});
  }

  // Applies `transform` to the lines along a dimension.
  Instruction* Along(Instruction* x, int64_t dimension,
                     absl::FunctionRef<Instruction*(Instruction*)> transform) {
    const Dims order = Concat(OtherDims(x->rank(), {dimension}), {dimension});
    Dims sizes = Pick(x->dims(), order);
    const int64_t lines = Product(sizes) / sizes.back();
    Instruction* result = transform(b_.Reshape(b_.Transpose(x, order), {lines, sizes.back()}));
    sizes.back() = result->dims()[1];
    return b_.Transpose(b_.Reshape(result, sizes), InversePermutation(order));
  }

  bool TargetTakesColumns(const Dims& sizes, int64_t dimension) const {
    return target_.min_columns != nullptr &&
           RowMajorStrides(sizes)[dimension] >= target_.min_columns(real_) &&
           TargetTakes(Product(sizes) / sizes[dimension], sizes[dimension]);
  }

  Instruction* ComplexAlong(Instruction* x, int64_t dimension) {
    if (TargetTakesColumns(x->dims(), dimension)) {
      return b_.Op(Opcode::kFft, {x},
                   {attr::kFftType(inverse_ ? FftType::kIfft : FftType::kFft),
                    attr::kFftLength({x->dims()[dimension]}), attr::kDimensions({dimension})});
    }
    return Along(x, dimension, [&](Instruction* lines) { return ComplexLines(lines); });
  }

 private:
  Instruction* Fft(Instruction* x, FftType kind, int64_t n) {
    return b_.Op(Opcode::kFft, {x}, {attr::kFftType(kind), attr::kFftLength({n})});
  }

  Instruction* Conjugate(Instruction* z) {
    Instruction* real = b_.Op(Opcode::kReal, {z});
    return b_.Op(Opcode::kComplex, {real, b_.Op(Opcode::kNegate, {b_.Op(Opcode::kImag, {z})})});
  }

  // The powers of the transform's root of unity of an order.
  Instruction* Roots(Instruction* powers, int64_t order) {
    const double step = (inverse_ ? 2 : -2) * std::numbers::pi / static_cast<double>(order);
    const ElementType type = WorkingType(real_, target_.widens_roots);
    if (type != ElementType::kF64) {
      // An angle's error grows with its size.
      const Expr k(b_, powers);
      powers = (k < order / 2)
                   .Select(k, k - order)
                   .As(order <= INT32_MAX ? ElementType::kS32 : ElementType::kS64);
    }
    Instruction* steps = b_.Convert(powers, type);
    Instruction* angle = b_.Op(Opcode::kMultiply, {steps, b_.Splat(steps->shape(), step)});
    Instruction* cosine = b_.Convert(b_.Op(Opcode::kCosine, {angle}), real_);
    return b_.Op(Opcode::kComplex, {cosine, b_.Convert(b_.Op(Opcode::kSine, {angle}), real_)});
  }

  // The (i j)th roots. A small table is a constant, since it would take longer than the transform.
  Instruction* RootsOfProducts(const Shape& shape, int64_t order) {
    if (shape.element_count() > kMaxPointsOfOneTable) {
      const Shape grid(ElementType::kS64, shape.dims());
      Instruction* row = b_.Iota(grid, 0);
      return Roots(b_.Op(Opcode::kMultiply, {row, b_.Iota(grid, 1)}), order);
    }
    Literal roots(shape);
    for (int64_t i = 0; i < shape.element_count(); ++i) {
      const std::complex<double> root = UnitRoot(i / shape.dim(1) * (i % shape.dim(1)), order);
      roots.SetComplex(i, inverse_ ? std::conj(root) : root);
    }
    return b_.Constant(std::move(roots));
  }

  // `factors` has the sizes of one element of the first dimension.
  Instruction* MultiplyEach(Instruction* x, Instruction* factors) {
    return b_.Op(Opcode::kMultiply,
                 {x, b_.Broadcast(factors, x->dims(), OtherDims(x->rank(), {0}))});
  }

  // Transforms the columns, multiplies element (i, j) by the (i j)th root, transforms the rows and
  // reads by columns.
  Instruction* FourStep(Instruction* x) {
    const int64_t lines = x->dims()[0];
    const int64_t n = x->dims()[1];
    const int64_t rows = SmallerFactor(n);
    const int64_t columns = n / rows;
    x = ComplexAlong(b_.Reshape(x, {lines, rows, columns}), 1);
    x = Twiddled(x);
    return b_.Reshape(TargetTakesColumns({lines, columns, rows}, 1)
                          ? ComplexAlong(b_.Transpose(x, {0, 2, 1}), 1)
                          : b_.Transpose(ComplexAlong(x, 2), {0, 2, 1}),
                      {lines, n});
  }

  // Multiplies element (i, j) of each matrix by the (i j)th root. With j = coarse + fine, that of a
  // large one is a product of two from much smaller tables.
  Instruction* Twiddled(Instruction* x) {
    const Dims sizes = x->dims();
    const int64_t n = sizes[1] * sizes[2];
    const int64_t coarse = n <= kMaxPointsOfOneTable ? 1 : SmallerFactor(sizes[2]);
    const int64_t fine = sizes[2] / coarse;
    x = b_.Reshape(x, {sizes[0], sizes[1], coarse, fine});
    auto table = [&](int64_t dimension, int64_t order) {
      Instruction* roots =
          RootsOfProducts(Shape(x->type(), {sizes[1], x->dims()[dimension]}), order);
      return b_.Broadcast(roots, x->dims(), {1, dimension});
    };
    if (coarse > 1) x = b_.Op(Opcode::kMultiply, {x, table(2, n / fine)});
    return b_.Reshape(b_.Op(Opcode::kMultiply, {x, table(3, n)}), sizes);
  }

  // 2 j k = j^2 + k^2 - (k - j)^2, so the transform is a convolution with the chirp w^(-j^2 / 2).
  Instruction* Bluestein(Instruction* x) {
    const int64_t n = x->dims()[1];
    const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * n - 1)));
    auto chirp = [&](Instruction* j) {
      Instruction* square = b_.Op(Opcode::kMultiply, {j, j});
      return Roots(b_.Op(Opcode::kRemainder, {square, b_.SplatInt(j->shape(), 2 * n)}), 2 * n);
    };
    Instruction* position = b_.Iota(Shape(ElementType::kS64, {padded}), 0);
    Instruction* from_end =
        b_.Op(Opcode::kSubtract, {b_.SplatInt(position->shape(), padded), position});
    Instruction* circular = chirp(b_.Op(Opcode::kMinimum, {position, from_end}));
    Instruction* factors = b_.SliceInDim(circular, 0, 0, n);

    Decomposer forward(b_, target_, real_, /*inverse=*/false);
    Decomposer backward(b_, target_, real_, /*inverse=*/true);
    Instruction* filter = forward.ComplexLines(b_.Reshape(Conjugate(circular), {1, padded}));
    if (inverse_) {
      filter =
          b_.Op(Opcode::kMultiply, {filter, b_.Splat(filter->shape(), 1 / static_cast<double>(n))});
    }
    Instruction* signal = MultiplyEach(x, factors);
    signal = b_.Op(Opcode::kPad, {signal, b_.Splat(Shape(x->type()), 0)},
                   {attr::kPadding({{}, {.high = padded - n}})});
    Instruction* convolution = backward.ComplexLines(
        MultiplyEach(forward.ComplexLines(signal), b_.Reshape(filter, {padded})));
    return MultiplyEach(b_.SliceInDim(convolution, 1, 0, n), factors);
  }

  Builder& b_;
  const FftTarget& target_;
  ElementType real_;
  bool inverse_;
};

Instruction* Decompose(Builder& b, const Instruction& fft, const FftTarget& target) {
  Instruction* x = fft.operand(0);
  if (x->shape().element_count() == 0 || fft.shape().element_count() == 0) {
    return b.Splat(fft.shape(), 0);
  }
  const FftForm form(fft);
  const Dims& lengths = fft.Get(attr::kFftLength);
  const int64_t n = lengths.back();
  Decomposer d(b, target, ComponentType(fft.type()), form.inverse);
  if (const Dims& along = fft.Get(attr::kDimensions); !along.empty())
    return d.TargetTakesColumns(x->dims(), along[0]) ? nullptr : d.ComplexAlong(x, along[0]);
  if (lengths.size() == 1 &&
      (form.real ? d.TargetTakesReal(form.lines, n) : d.TargetTakes(form.lines, n))) {
    return nullptr;
  }
  const int64_t last = fft.rank() - 1;
  if (!form.real) {
    x = d.ComplexAlong(x, last);
  } else if (!form.inverse) {
    x = d.Along(x, last, [&](Instruction* lines) { return d.RealToComplexLines(lines); });
  }
  for (int64_t i = 1; i < std::ssize(lengths); ++i) x = d.ComplexAlong(x, last - i);
  if (!form.real || !form.inverse) return x;
  return d.Along(x, last, [&](Instruction* lines) { return d.ComplexToRealLines(lines, n); });
}

}  // namespace

absl::StatusOr<bool> DecomposeFfts(Module& module, const FftTarget& target) {
  return Rewrite(module, [&](Builder& b, Instruction* inst) -> absl::StatusOr<Instruction*> {
    return inst->Is(Opcode::kFft) ? Decompose(b, *inst, target) : nullptr;
  });
}

}  // namespace hlocc
