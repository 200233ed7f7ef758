// Random math functions, transforms, factorizations and batch normalization.
//
// None has one right result, but the modules must be compared without a tolerance. So the tolerance
// goes into the module. The generator evaluates the op, and adds two arguments such that
//
//   round((result - origin) / step)
//
// is a small whole number, the same for any result that is less than half a step off.

#include <bit>
#include <cmath>

#include "lib/fuzz/generation.h"

namespace hlocc::generation {
namespace {

// The step for a result x is the larger of `relative * |x|` and `least`.
struct Accuracy {
  double relative;
  double least;
};

Value Snapped(Generator& g, Instruction* result, const Literal& want, Accuracy accuracy) {
  const Shape shape = result->shape().WithType(ComponentType(result->type()) == kF64 ? kF64 : kF32);
  const bool is_complex = IsComplex(result->type());
  double bound = 3;
  Operands parts;
  for (int part = 0; part <= (is_complex ? 1 : 0); ++part) {
    Literal origins(shape);
    Literal steps(shape);
    for (int64_t i = 0; i < shape.element_count(); ++i) {
      const std::complex<double> z = want.GetComplex(i);
      // Next to the end of the range, a right result may overflow or not.
      const bool is_finite = std::isfinite(std::abs(z));
      if (is_finite ? std::abs(z) > 1e37 : is_complex) return {};
      const double step = is_finite ? std::max(accuracy.relative * std::abs(z), accuracy.least) : 1;
      const auto whole = static_cast<double>(g.Between(1, 3));
      origins.SetDouble(i, is_finite ? (part == 0 ? z.real() : z.imag()) - whole * step : 0);
      steps.SetDouble(i, step);
      if (!is_finite) bound = kUnbounded;
    }
    Builder& b = g.b();
    Instruction* x = is_complex ? b.Op(part == 0 ? kReal : kImag, {result}) : result;
    x = b.Op(kSubtract, {b.Convert(x, shape.type()), g.Argument(origins)});
    parts.push_back(b.Op(kRoundNearestEven, {b.Op(kDivide, {x, g.Argument(steps)})}));
  }
  return {is_complex ? g.b().Op(kComplex, parts) : parts[0], bound};
}

// For an op whose error in each element is small beside the largest element, or beside `scale`.
Value SnappedAsWhole(Generator& g, Instruction* result, double scale = 1) {
  const Literal want = g.ValueOf(result);
  for (int64_t i = 0; i < want.shape().element_count(); ++i) {
    scale = std::fmax(scale, std::abs(want.GetComplex(i)));
  }
  const bool is_double = ComponentType(result->type()) == kF64;
  return Snapped(g, result, want, {0, std::ldexp(scale, is_double ? -40 : -14)});
}

// Such an op is at the top level, where its operands can be evaluated, and on moderate arrays.
bool CanSnap(Generator& g, const Dims& sizes) { return g.depth() == 0 && Product(sizes) <= 40'000; }

// Fractions between -1 and 1, none of them 0, times `scale`.
Literal Fractions(Generator& g, const Shape& shape, double scale) {
  const auto fraction = [&] { return static_cast<double>(2 * g.Between(-500, 499) + 1) / 1000; };
  Literal literal(shape);
  for (int64_t i = 0; i < shape.element_count(); ++i) {
    const double real = scale * fraction();
    IsComplex(shape.type()) ? literal.SetComplex(i, {real, scale * fraction()})
                            : literal.SetDouble(i, real);
  }
  return literal;
}

Instruction* Bounded(Generator& g, ElementType type, const Dims& sizes) {
  return g.Tame(g.Obtain(type, sizes), 3).inst;
}

ElementType FieldType(Generator& g) { return g.Choose({kF32, kF32, kF32, kF64, kC64, kC128}); }

Value MathFunction(Generator& g) {
  Value x = g.Any();
  if (!CanSnap(g, x->dims())) return {};
  const bool keeps_type = IsInexact(x->type()) && BitWidth(x->type()) >= 16 && !g.OneIn(8);
  const ElementType type = keeps_type ? x->type() : FieldType(g);
  std::vector<Opcode> opcodes;
  if (IsComplex(type)) opcodes = {kAbs, kSign, kDivide, kDivide};
  if (!IsComplex(type)) opcodes = {kPower, kPower, kPower};
  for (const OpInfo& op : AllOps()) {
    const bool applies =
        HasTrait(op.opcode, kMathFunction | (IsComplex(type) ? kOnComplex : kOnFloats));
    if (applies && op.opcode != kRemainder) opcodes.push_back(op.opcode);
  }
  const Opcode opcode = g.Choose(opcodes);
  Operands operands;
  for (int i = 0; i < GetOpInfo(opcode).operand_count; ++i) {
    Value operand = i == 0 ? g.Convert(x, type) : g.Obtain(type, x->dims());
    // Complex operands keep away from poles and branch cuts.
    if (IsComplex(type) || g.OneIn(2)) {
      Instruction* fractions = g.Argument(Fractions(g, operand->shape(), 0.9));
      operand.inst = g.b().Op(kAdd, {g.Tame(operand, 2).inst, fractions});
    }
    if (i == 1 && !IsComplex(type) && g.OneIn(2)) {
      operand.inst = g.b().Splat(operand->shape(), g.Choose({0.0, 0.5, 1.0, 2.0, 3.0, -1.0}));
    }
    operands.push_back(g.Settled(operand).inst);
  }
  Instruction* result = g.b().Op(opcode, operands);
  if (IsComplex(type)) return Snapped(g, result, g.ValueOf(result), {0x1p-12, 0x1p-16});
  // Half a step is twice the 4 ULP that are allowed.
  const FloatFormat& format = GetTypeInfo(type).format;
  const double relative = std::ldexp(16.0, -format.mantissa_bits);
  return Snapped(g, result, g.ValueOf(result), {relative, std::ldexp(relative, 1 - format.bias)});
}

// In a loop the operands are not known. But four times one of these, at a whole number up to 3, is
// far from a tie, so rounding it to a whole number hides the error.
Value TabulatedFunction(Generator& g) {
  Value x = g.Any();
  x = g.Tame(g.Convert(x, x->type() == kF64 ? kF64 : kF32), 3);
  const Opcode opcode = g.Choose({kExponential, kExponential, kTanh, kSine, kCosine, kErf});
  Instruction* y = g.b().Op(opcode, {x.inst});
  y = g.b().Op(kMultiply, {y, g.b().Splat(y->shape(), 4)});
  return {g.b().Op(kRoundNearestEven, {y}), 81};
}

Value Fft(Generator& g) {
  const Value x = g.AnyOfRank(1);
  Dims sizes = x->dims();
  if (!CanSnap(g, sizes) || Product(sizes) == 0) return {};
  if (g.OneIn(4)) sizes = {Product(sizes)};
  const int64_t count = std::min<int64_t>(g.Choose({1, 1, 1, 2, 3}), std::ssize(sizes));
  Dims lengths(sizes.end() - count, sizes.end());
  const FftType kind = g.Choose({FftType::kFft, FftType::kIfft, FftType::kRfft, FftType::kIrfft});
  if (kind == FftType::kIrfft)
    lengths.back() = std::max<int64_t>(2 * sizes.back() - g.Between(1, 2), 1);
  const ElementType complex = g.Choose({kC64, kC64, kC128});
  const Value signal =
      g.Convert(g.Fit(x, sizes), kind == FftType::kRfft ? ComponentType(complex) : complex);
  return SnappedAsWhole(g, g.b().Op(kFft, {g.Tame(signal, 3).inst},
                                    {attr::kFftType(kind), attr::kFftLength(lengths)}));
}

// Matrices so near to the identity that they are well conditioned, and that each pivot is plain.
// With `shuffled`, they are as near to a permutation.
Instruction* NearIdentity(Generator& g, const Shape& shape, bool shuffled) {
  const int64_t rows = shape.dim(shape.rank() - 2);
  const int64_t columns = shape.dims().back();
  const double scale =
      1 / static_cast<double>(std::bit_ceil<uint64_t>(16 * std::max(rows, columns) + 1));
  Literal near = Fractions(g, shape, scale);
  for (int64_t first = 0; first < shape.element_count(); first += rows * columns) {
    const int64_t count = std::min(rows, columns);
    const Dims places = shuffled ? g.Permutation(count) : Iota(count);
    for (int64_t i = 0; i < count; ++i) {
      near.SetDouble(first + i * columns + places[i], g.Choose({1.0, 1.5, 2.0}));
    }
  }
  Instruction* x = Bounded(g, shape.type(), shape.dims());
  x = g.b().Op(kMultiply, {x, g.b().Splat(shape, scale)});
  return g.b().Op(kAdd, {x, g.Argument(near)});
}

// A batch of matrices, and the other size of their right-hand sides.
struct Matrices {
  explicit Matrices(Generator& g)
      : type(FieldType(g)),
        batch(g.Sizes(g.Choose({0, 0, 1, 1, 2}))),
        order(std::min<int64_t>(g.Size(), g.Between(60, 140))),
        other(std::min<int64_t>(g.Size(), g.Between(60, 140))) {
    if (!g.Fits(Of(order, std::max(order, other)).dims())) batch.clear();
  }

  Shape Of(int64_t rows, int64_t columns) const {
    return Shape(type, Concat(batch, {rows, columns}));
  }
  bool CanBeMade(Generator& g) const {
    return CanSnap(g, Of(order, std::max(order, other)).dims());
  }

  ElementType type;
  Dims batch;
  int64_t order;
  int64_t other;
};

Value Cholesky(Generator& g) {
  const Matrices m(g);
  if (!m.CanBeMade(g)) return {};
  Instruction* a = NearIdentity(g, m.Of(m.order, m.order), /*shuffled=*/false);
  if (g.OneIn(8)) a = g.b().Op(kNegate, {a});
  return SnappedAsWhole(g, g.b().Op(kCholesky, {a}, {attr::kLower(g.OneIn(2))}));
}

Value TriangularSolve(Generator& g) {
  const Matrices m(g);
  if (!m.CanBeMade(g)) return {};
  const bool left = g.OneIn(2);
  Instruction* a = NearIdentity(g, m.Of(m.order, m.order), /*shuffled=*/false);
  Instruction* b =
      Bounded(g, m.type, (left ? m.Of(m.order, m.other) : m.Of(m.other, m.order)).dims());
  return SnappedAsWhole(
      g, g.b().Op(kTriangularSolve, {a, b},
                  {attr::kLeftSide(left), attr::kLower(g.OneIn(2)), attr::kUnitDiagonal(g.OneIn(3)),
                   attr::kTransposeA(g.Choose({Transposition::kNone, Transposition::kTranspose,
                                               Transposition::kAdjoint}))}));
}

// As JAX writes it, with each matrix laid out by columns.
Instruction* CallLapack(Generator& g, const Matrices& m, std::string_view routine,
                        const Operands& operands, std::vector<Shape> results, std::string options) {
  const auto laid_out = [&](Shape shape) {
    Dims order = Iota(shape.rank());
    std::ranges::reverse(order);
    if (shape.rank() == std::ssize(m.batch) + 2) std::swap(order[0], order[1]);
    shape.set_layout(std::make_shared<Layout>(Layout{order}));
    return shape;
  };
  std::vector<Shape> constraints;
  for (const Instruction* operand : operands) constraints.push_back(laid_out(operand->shape()));
  std::ranges::transform(results, results.begin(), laid_out);
  const char prefix = "sdcz"[IndexOf(std::array{kF32, kF64, kC64, kC128}, m.type)];
  return g.b().Op(
      kCustomCall, results.size() == 1 ? results[0] : Shape::Tuple(results), operands,
      {attr::kCustomCallTarget(Format("lapack_{}{}_ffi", prefix, routine)),
       attr::kOperandLayoutConstraints(constraints), attr::kApiVersion(ApiVersion::kTypedFfi),
       attr::kBackendConfig("{" + std::move(options) + "}")});
}

std::string Letter(Generator& g, std::string_view key, std::string_view letters) {
  return Format("{} = {} : ui8", key, static_cast<int>(g.Choose(letters)));
}

Value Factorization(Generator& g) {
  const Matrices m(g);
  if (!m.CanBeMade(g)) return {};
  const Shape info(kS32, m.batch);
  if (g.OneIn(3)) {
    Instruction* a = NearIdentity(g, m.Of(m.order, m.order), /*shuffled=*/false);
    Instruction* call = CallLapack(g, m, "potrf", {a}, {a->shape(), info}, Letter(g, "uplo", "LU"));
    g.Keep({g.b().Element(call, 1)});
    return SnappedAsWhole(g, g.b().Element(call, 0));
  }
  const bool is_lu = g.OneIn(2);
  const Shape matrix = m.Of(m.order, g.OneIn(2) ? m.order : m.other);
  const Shape vector(m.type, Concat(m.batch, {std::min(m.order, matrix.dims().back())}));
  Instruction* a = NearIdentity(g, matrix, /*shuffled=*/is_lu);
  if (is_lu) {
    Instruction* call = CallLapack(g, m, "getrf", {a}, {matrix, vector.WithType(kS32), info}, "");
    g.Keep({g.b().Element(call, 1)});
    return SnappedAsWhole(g, g.b().Element(call, 0));
  }
  Instruction* call = CallLapack(g, m, "geqrf", {a}, {matrix, vector}, "");
  Operands reflectors = {g.b().Element(call, 0), g.b().Element(call, 1)};
  if (matrix.dims().back() > m.order || g.OneIn(3)) return SnappedAsWhole(g, g.Choose(reflectors));
  const bool is_complex = IsComplex(m.type);
  if (g.OneIn(2)) {
    return SnappedAsWhole(
        g, CallLapack(g, m, is_complex ? "ungqr" : "orgqr", reflectors, {matrix}, ""));
  }
  const bool left = g.OneIn(2);
  const Shape product = left ? m.Of(m.order, m.other) : m.Of(m.other, m.order);
  reflectors.push_back(Bounded(g, m.type, product.dims()));
  return SnappedAsWhole(g, CallLapack(g, m, is_complex ? "unmqr" : "ormqr", reflectors, {product},
                                      Format("left = {}, transpose = {}", left, g.OneIn(2))));
}

Value LapackSolve(Generator& g) {
  const Matrices m(g);
  if (!m.CanBeMade(g)) return {};
  if (g.OneIn(3)) {
    const Shape band(m.type, Concat(m.batch, {m.order}));
    const auto beside = [&] { return g.Argument(Fractions(g, band, 1)); };
    Instruction* diagonal = g.b().Op(kAdd, {beside(), g.b().Splat(band, 8)});
    Instruction* b = Bounded(g, m.type, m.Of(m.order, m.other).dims());
    Instruction* call = CallLapack(g, m, "gtsv", {beside(), diagonal, beside(), b},
                                   {band, band, band, b->shape(), Shape(kS32, m.batch)}, "");
    return SnappedAsWhole(g, g.b().Element(call, 3));
  }
  const bool left = g.OneIn(2);
  Instruction* a = NearIdentity(g, m.Of(m.order, m.order), /*shuffled=*/false);
  Instruction* b =
      Bounded(g, m.type, (left ? m.Of(m.order, m.other) : m.Of(m.other, m.order)).dims());
  const std::array options = {Letter(g, "diag", "NU"), Letter(g, "side", left ? "L" : "R"),
                              Letter(g, "trans_x", "NTC"), Letter(g, "uplo", "LU")};
  return SnappedAsWhole(
      g, CallLapack(g, m, "trsm", {a, b}, {b->shape()}, Format("{}", fmt::join(options, ", "))));
}

Value BatchNorm(Generator& g) {
  const Value like = g.AnyOfRank(1);
  if (!CanSnap(g, like->dims()) || like->shape().element_count() == 0) return {};
  const ElementType type = g.Choose({kF32, kF32, kF64});
  const int64_t feature = g.Between(0, like->rank() - 1);
  const Opcode opcode = g.Choose({kBatchNormTraining, kBatchNormInference, kBatchNormGrad});
  Operands operands = {g.Tame(g.Convert(like, type), 3).inst};
  while (std::ssize(operands) < GetOpInfo(opcode).operand_count) {
    const bool is_gradient = opcode == kBatchNormGrad && operands.size() == 4;
    Instruction* x = Bounded(g, type, is_gradient ? like->dims() : Dims{like->dims()[feature]});
    operands.push_back(is_gradient ? x : g.b().Op(kAbs, {x}));
  }
  Instruction* result =
      g.b().Op(opcode, operands, {attr::kEpsilon(0.5), attr::kFeatureIndex(feature)});
  const int64_t which = opcode == kBatchNormInference ? 0 : g.Choose({0, 0, 1, 2});
  if (opcode != kBatchNormInference) result = g.b().Element(result, which);
  // Sums in f32 of many fractions drift, and those of a gradient may cancel.
  const auto terms =
      static_cast<double>(Product(Pick(like->dims(), OtherDims(like->rank(), {feature}))));
  return SnappedAsWhole(g, result,
                        16 * (opcode == kBatchNormGrad && which > 0 ? terms : std::sqrt(terms)));
}

Value LinearAlgebra(Generator& g) {
  return g.Choose({Cholesky, TriangularSolve, Factorization, Factorization, LapackSolve})(g);
}

constexpr OpMaker kMakers[] = {
    {4, MathFunction}, {2, TabulatedFunction}, {1, Fft}, {1, BatchNorm}, {1, LinearAlgebra}};

}  // namespace

std::span<const OpMaker> InexactMakers() { return kMakers; }

}  // namespace hlocc::generation
