// A product of narrow integers is several times quicker on the instructions that are made for it
// (multiply_instructions.h), if its operands have the types that those take.
//
// This pass goes by the values that an operand can hold, so it sees through a convert to s32. It
// leaves out a zero point, even one that is known only at run time, and moves a range that has the
// right length but lies in the wrong place. The sums are then corrected, which is exact since
// integers wrap. VNNI takes only u8 x s8, so for s8 x s8 with a zero point z:
//
//   dot(x - z, w)  ->  dot(u8(x + 128), w) - (z + 128) * sum(w)
//
// Constant weights go on the right, and are treated alike for any number of rows, so that all the
// functions of an output have the same bytes.

#include "lib/analysis/reducer.h"
#include "lib/ir/expr.h"
#include "passes/common/parts.h"
#include "passes/planning/kernel_kind.h"
#include "passes/planning/region.h"
#include "passes/simplify/queries.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/passes/integer_operand.h"
#include "targets/cpu/passes/moved_constants.h"
#include "targets/cpu/planning/multiplier.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

constexpr int64_t kMinBitsOfSummedWeights = 1024;
// With a row of ones, the sums are stored before they are corrected.
constexpr int64_t kMaxRowsToAddOnes = 64;
constexpr int64_t kMinDepthOfRowToAddOnes = 32;
constexpr int64_t kMinBytesToAddOnes = 16384;

bool IsIntegerProduct(const Instruction& inst) {
  return (inst.Is(Opcode::kDot) || inst.Is(Opcode::kConvolution)) && IsInteger(inst.type()) &&
         inst.shape().element_count() > 0 && inst.operand(0)->shape().element_count() > 0 &&
         IsIntegerOrPred(inst.operand(0)->type()) && IsIntegerOrPred(inst.operand(1)->type());
}

// Adds up a constant, whose element i is `read(i)`.
Literal SumsOfConstant(const Shape& shape, const Dims& sizes, const Dims& kept, auto read) {
  const int64_t length = sizes.back();
  const bool keeps_last = Contains(kept, std::ssize(sizes) - 1);
  std::vector<int64_t> totals(shape.element_count());
  for (int64_t start = 0, end = Product(sizes); start < end; start += length) {
    int64_t* total = totals.data();
    for (int64_t dim = std::ssize(sizes) - 1, rest = start, scale = 1; dim >= 0;
         rest /= sizes[dim--]) {
      if (!Contains(kept, dim)) continue;
      total += rest % sizes[dim] * scale;
      scale *= sizes[dim];
    }
    int64_t sum = 0;
    for (int64_t i = 0; i < length; ++i) (keeps_last ? total[i] : sum) += read(start + i);
    *total += sum;
  }
  Literal sums(shape);
  for (int64_t i = 0; i < std::ssize(totals); ++i) sums.SetInt(i, totals[i]);
  return sums;
}

// The sums of a constant, or of a layer that is picked from a stack of them: that picks from the
// sums of the whole stack. Otherwise null.
Instruction* SumsAhead(Builder& b, Instruction* x, const Dims& kept, ElementType type) {
  const Shape shape(type, Pick(x->dims(), kept));
  if (IsKnownConstant(x)) {
    auto sum = [&](auto read) { return b.Constant(SumsOfConstant(shape, x->dims(), kept, read)); };
    if (x->type() != ElementType::kS8)
      return sum([&](int64_t i) { return x->literal().GetInt(i); });
    return sum([bytes = x->literal().data()](int64_t i) { return static_cast<int8_t>(bytes[i]); });
  }
  if (!IsMove(*x) || x->Is(Opcode::kSlice)) return nullptr;
  Instruction* from = x->operand(0);
  const Dims order = x->Is(Opcode::kTranspose) ? x->Get(attr::kDimensions) : Iota(x->rank());
  Dims summed;
  for (int64_t dim : OtherDims(x->rank(), kept)) {
    if (!x->Is(Opcode::kReshape)) {
      summed.push_back(order[dim]);
    } else if (x->dims()[dim] > 1) {
      summed.push_back(DimAfterReshape(x->dims(), from->dims(), dim));
    }
  }
  if (summed.empty() || Contains(summed, -1) ||
      Product(Pick(from->dims(), summed)) * shape.element_count() != x->shape().element_count())
    return nullptr;
  const Dims inner = OtherDims(from->rank(), summed);
  Instruction* sums = SumsAhead(b, from, inner, type);
  if (sums == nullptr) return nullptr;
  if (x->Is(Opcode::kReshape)) return b.Reshape(sums, shape.dims());
  if (x->Is(Opcode::kTranspose)) {
    Dims places = Pick(order, kept);
    for (int64_t& dim : places) dim = IndexOf(inner, dim);
    return b.Transpose(sums, places);
  }
  Operands operands = {sums};
  for (int64_t dim : kept) operands.push_back(x->operand(1 + dim));
  return b.Op(Opcode::kDynamicSlice, shape, operands, {attr::kDynamicSliceSizes(shape.dims())});
}

// The sums of `x` over all but the dimensions that are `kept`, which must ascend.
Expr Sums(Builder& b, Instruction* x, const Dims& kept, ElementType type) {
  if (Instruction* sums = SumsAhead(b, x, kept, type)) return {b, sums};
  return {b, b.Op(Opcode::kReduce, Shape(type, Pick(x->dims(), kept)),
                  {b.Convert(x, type), b.SplatInt(Shape(type), 0)},
                  {attr::kDimensions(OtherDims(x->rank(), kept)),
                   attr::kToApply(b.Reducer(Opcode::kAdd, type))})};
}

// The same product with its operands in the other order, which transposes its result.
Instruction* Swapped(Builder& b, const Instruction& dot, Dims& order) {
  const ProductDims dims = DimsOfProduct(dot);
  order = Concat(Concat(dims.batch, dims.columns), dims.rows);
  Instruction* swapped = b.Clone(dot, {dot.operand(1), dot.operand(0)});
  swapped->set_shape(Shape(dot.type(), Pick(dot.dims(), order)));
  for (int side : {0, 1}) {
    SetDims(swapped, kDotSides[side].batch, dot.Get(kDotSides[1 - side].batch));
    SetDims(swapped, kDotSides[side].contracting, dot.Get(kDotSides[1 - side].contracting));
  }
  return swapped;
}

// An operand as the instruction is to take it.
struct Factor {
  const IntegerOperand* operand;
  int64_t offset;

  Interval RangeOfZero() const { return operand->RangeOfZero(offset); }
  bool HasZero() const { return RangeOfZero() != Interval{}; }
};

struct Choice {
  Multiplier multiplier;
  std::array<Factor, 2> factors;
};

// The ways to see one operand.
using Forms = absl::InlinedVector<IntegerOperand, 2>;

Forms FormsOf(const Instruction& product, int side, const IntegerRanges& ranges) {
  const IntegerOperand whole(product.operand(side), ranges);
  const std::optional<IntegerOperand> codes = whole.WithoutZero(product, side, ranges);
  if (!codes) return {whole};
  return IsKnownConstant(&codes->source()) ? Forms{*codes} : Forms{*codes, whole};
}

// The elements that are stored anew or added up at run time.
int64_t Overhead(const Instruction& product, const Choice& choice) {
  int64_t elements = 0;
  for (int side : {0, 1}) {
    const auto& [operand, offset] = choice.factors[side];
    const int64_t count = product.operand(side)->shape().element_count();
    const bool is_stored = offset != 0 || BitWidth(operand->source().type()) >
                                              BitWidth(choice.multiplier.TypeOf(side));
    // Other things being equal, weights keep the bytes that a gather of them reads.
    if (is_stored) elements += IsKnownConstant(&operand->source()) ? 1 : count;
    if (!choice.factors[1 - side].HasZero()) continue;
    // The sums of short groups of weights would add much to their size, which counts for more.
    const int64_t bits = Product(FoldSizes(product)) * BitWidth(operand->source().type());
    const bool adds_much = product.Is(Opcode::kDot) && bits < kMinBitsOfSummedWeights;
    elements += !operand->IsConstant() ? count : adds_much ? 2 : 0;
  }
  return elements;
}

// The quickest instruction, and then the least overhead.
std::optional<Choice> Choose(const Instruction& product, const std::array<Forms, 2>& forms,
                             const CpuFeatures& features) {
  const bool has_batch_groups =
      product.Is(Opcode::kConvolution) && product.Get(attr::kBatchGroupCount) > 1;
  std::optional<Choice> best;
  std::pair<double, int64_t> least = {HUGE_VAL, 0};
  for (const Multiplier& multiplier : MultipliersOf(product, features)) {
    for (const IntegerOperand& x : forms[0]) {
      for (const IntegerOperand& y : forms[1]) {
        const std::optional<int64_t> left = x.OffsetInto(multiplier.TypeOf(0));
        const std::optional<int64_t> right = y.OffsetInto(multiplier.TypeOf(1));
        if (multiplier.steps() == 1 || !left || !right) continue;
        const Choice choice = {multiplier, {Factor{&x, *left}, Factor{&y, *right}}};
        const std::pair cost = {multiplier.Cost(Product(FoldSizes(product))),
                                Overhead(product, choice)};
        if (cost >= least || (has_batch_groups && choice.factors[1].HasZero())) continue;
        least = cost;
        best = choice;
      }
    }
  }
  return best;
}

// With p and q the zero points, sum((x - p)(y - q)) = sum(xy) - q sum(x) - p sum(y - q).
class Narrower {
 public:
  Narrower(Builder& b, Instruction* product, const Choice& choice)
      : b_(b),
        product_(product),
        factors_(choice.factors),
        multiplier_(choice.multiplier),
        type_(choice.multiplier.sum),
        window_(product->Get(attr::kWindow)) {}

  Instruction* Run() {
    for (int side : {0, 1}) {
      const auto& [operand, offset] = factors_[side];
      operands_.push_back(operand->Narrowed(b_, offset, multiplier_.TypeOf(side)));
    }
    if (IsConvolution() && !factors_[1].HasZero()) WidenWindow();
    if (IsConvolution() && factors_[0].HasZero()) PadWithZeroPoint();
    const Operands operands = InWholeGroups();
    const bool is_corrected = factors_[0].HasZero() || factors_[1].HasZero();
    if (operands == product_->operands() && !is_corrected) return product_;
    Expr result(b_, b_.Clone(*product_, operands));
    if (IsConvolution()) result->Set(attr::kWindow(window_));
    if (!is_corrected) return result;
    result->set_shape(product_->shape().WithType(type_));
    if (const std::optional<int> side = SideToAddOnesTo()) result = WithRowOfOnes(*side, operands);
    if (factors_[1].HasZero())
      result = result - (IsConvolution() ? WindowSums() * Zeros(1) : TimesZero(1, OwnSums(0)));
    if (factors_[0].HasZero()) {
      const bool meets_padding = std::ranges::any_of(window_, [](const WindowDim& dim) {
        return dim.pad_low > 0 || dim.pad_high > 0 || dim.base_dilation > 1;
      });
      result = result - (meets_padding ? SumsOfTapsInside() * Zeros(0)
                                       : TimesZero(0, SumsLessZero(KeptDims(*product_, 1))));
    }
    return result.As(product_->type());
  }

 private:
  bool IsConvolution() const { return product_->Is(Opcode::kConvolution); }
  const ConvLabels& labels() const { return product_->Get(attr::kDimLabels); }

  Expr Zero(int side) {
    const auto& [operand, offset] = factors_[side];
    return {b_, operand->Zero(b_, offset, type_, KeptDims(*product_, side))};
  }

  Expr ForResults(int side, Instruction* x) { return hlocc::ForResults(b_, *product_, side, x); }
  Expr Zeros(int side) { return ForResults(side, Zero(side)); }

  // The zero point of one side times `sums` of the other.
  Expr TimesZero(int side, Expr sums) {
    const Expr zero = Zero(side);
    return zero->rank() == 0 ? ForResults(1 - side, sums * zero)
                             : ForResults(1 - side, sums) * ForResults(side, zero);
  }

  // Weights that are not constants would take a pass of their own to add up. A few rows are cheaper
  // to multiply with one more, of ones, whose results are those sums.
  std::optional<int> SideToAddOnesTo() const {
    if (IsConvolution() || !product_->Get(attr::kLhsBatchDims).empty()) return std::nullopt;
    for (int side : {0, 1}) {
      const Dims rows = Pick(operands_[side]->dims(), KeptDims(*product_, side));
      const int64_t count = Product(rows);
      if (factors_[side].HasZero() && !IsKnownConstant(&factors_[1 - side].operand->source()) &&
          BitWidth(operands_[side]->type()) >= 8 && rows.size() == 1 &&
          count <= kMaxRowsToAddOnes &&
          count * kMinDepthOfRowToAddOnes <= Product(FoldSizes(*product_)) &&
          operands_[1 - side]->shape().byte_size() >= kMinBytesToAddOnes)
        return side;
    }
    return std::nullopt;
  }

  Expr WithRowOfOnes(int side, Operands operands) {
    const int64_t dim = side == 0 ? 0 : product_->rank() - 1;
    const int64_t rows = product_->dims()[dim];
    operands[side] = Extended(operands[side], KeptDims(*product_, side)[0], 1, /*value=*/1);
    Dims sizes = product_->dims();
    ++sizes[dim];
    Instruction* all = b_.Clone(*product_, operands);
    all->set_shape(Shape(type_, sizes));
    own_sums_[1 - side] = Expr(b_, all).At(rows, dim);
    return {b_, b_.SliceInDim(all, dim, 0, rows)};
  }

  Expr OwnSums(int side) {
    if (own_sums_[side] != nullptr) return {b_, own_sums_[side]};
    return Sums(b_, operands_[side], KeptDims(*product_, side), type_);
  }

  // sum(y - q), over all but `dims`.
  Expr SumsLessZero(const Dims& dims) {
    const Expr sums = IsConvolution() ? Sums(b_, operands_[1], dims, type_) : OwnSums(1);
    if (!factors_[1].HasZero()) return sums;
    Expr zeros = Zero(1) * (operands_[1]->shape().element_count() / sums->shape().element_count());
    if (IsConvolution() && zeros->rank() > 0)
      zeros = zeros.Broadcast(sums->dims(), {IndexOf(dims, labels().kernel_output_feature)});
    return sums - zeros;
  }

  // With few channels, as an image has, a row of the window is one run of steps. It can be read in
  // place if that makes whole groups, so taps of zero fill the last.
  void WidenWindow() {
    const ConvLabels& l = labels();
    if (!IsMatrixProduct(*product_) || window_.empty() || DimsOfProduct(*product_).groups > 1 ||
        l.input_feature != product_->rank() - 1 || l.input_spatial.back() != l.input_feature - 1 ||
        !IsKnownConstant(operands_[1]))
      return;
    WindowDim& row = window_.back();
    const int64_t channels = FoldSizes(*product_).back();
    const int64_t run = RoundUp(row.size * channels, multiplier_.steps());
    const int64_t missing = run / channels - row.size;
    if (missing == 0 || run % channels != 0 || row.window_dilation > 1 || row.reversed) return;
    row.size += missing;
    row.pad_high += missing;
    operands_[1] = Extended(operands_[1], l.kernel_spatial.back(), missing);
  }

  Instruction* Extended(Instruction* x, int64_t dim, int64_t count, int64_t value = 0) {
    std::vector<PadDim> padding(x->rank());
    padding[dim].high = count;
    return Folded(b_, b_.Op(Opcode::kPad, {x, b_.SplatInt(Shape(x->type()), value)},
                            {attr::kPadding(padding)}));
  }

  // Padding must add nothing to the sums, so it holds the zero point, if that is one narrow number.
  void PadWithZeroPoint() {
    const ElementType narrow = operands_[0]->type();
    if (!Interval::Of(narrow).Holds(factors_[0].RangeOfZero())) return;
    const Expr zero = Zero(0);
    if (zero->rank() == 0)
      operands_[0] = PadForWindow(b_, operands_[0], labels(), window_, zero.As(narrow));
  }

  // Otherwise each result is corrected only for the part of its window that is not padding.
  Expr SumsOfTapsInside() {
    const Dims taps = OtherDims(operands_[1]->rank(), {labels().kernel_input_feature});
    Instruction* kernel =
        SumsLessZero(taps).Reshape(Collapse(operands_[1]->dims(), {labels().kernel_input_feature}));
    const Dims image =
        Collapse(operands_[0]->dims(), {labels().input_batch, labels().input_feature});
    const Dims sizes = Collapse(product_->dims(), {labels().output_batch});
    const Dims kept = OtherDims(product_->rank(), {labels().output_batch});
    Instruction* sums = b_.Op(Opcode::kConvolution, Shape(type_, sizes),
                              {b_.SplatInt(Shape(type_, image), 1), kernel},
                              {attr::kWindow(window_), attr::kDimLabels(labels())});
    return Expr(b_, sums).Reshape(Pick(sizes, kept)).Broadcast(product_->dims(), kept);
  }

  // sum(x) for each result of a convolution: over the channels of its group, and then its window.
  Expr WindowSums() {
    const ConvLabels& l = labels();
    const int64_t groups = product_->Get(attr::kFeatureGroupCount);
    Instruction* x =
        Parts{groups, FoldSizes(*product_).back()}.Cut(b_, operands_[0], l.input_feature);
    const Expr pixels = Sums(b_, x, OtherDims(x->rank(), {l.input_feature + 1}), type_);
    std::vector<WindowDim> window(pixels->rank());
    Dims dims(pixels->rank());
    for (size_t i = 0; i < window_.size(); ++i) {
      window[l.input_spatial[i]] = window_[i];
      window[l.input_spatial[i]].reversed = false;
      dims[l.input_spatial[i]] = l.output_spatial[i];
    }
    dims[l.input_batch] = l.output_batch;
    dims = AfterCut(dims, l.output_feature);
    dims[l.input_feature] = l.output_feature;
    Instruction* sums =
        b_.Op(Opcode::kReduceWindow, {pixels, pixels.Int(0)},
              {attr::kWindow(window), attr::kToApply(b_.Reducer(Opcode::kAdd, type_))});
    Dims sizes = product_->dims();
    sizes[l.output_feature] /= groups;
    sizes.insert(sizes.begin() + l.output_feature, groups);
    return Spread(b_, sums, sizes, dims).Reshape(product_->dims());
  }

  // Weights can be laid out ahead only in whole groups of steps, so zeros fill the last.
  Operands InWholeGroups() {
    const int64_t depth = FoldSizes(*product_).back();
    const int64_t missing = RoundUp(depth, multiplier_.steps()) - depth;
    if (missing == 0 || missing > depth / cpu_tuning::kPaddedShareOfColumns ||
        !IsKnownConstant(operands_[1]) || DimsOfProduct(*product_).groups > 1)
      return operands_;
    Operands padded;
    for (int side : {0, 1}) {
      const int64_t dim = !IsConvolution() ? product_->Get(kDotSides[side].contracting).back()
                          : side == 0      ? labels().input_feature
                                           : labels().kernel_input_feature;
      padded.push_back(Extended(operands_[side], dim, missing));
    }
    return padded;
  }

  Builder& b_;
  Instruction* product_;
  const std::array<Factor, 2>& factors_;
  const Multiplier& multiplier_;
  ElementType type_;  // Of the sums.
  std::vector<WindowDim> window_;
  Operands operands_;
  std::array<Instruction*, 2> own_sums_{};  // If the product gives them.
};

// Any other convolution, such as a depthwise one, is plain loops (grouped_taps.h). Those would
// store the input less its zero point in 32 bits. A zero point in the kernel would cost as much as
// the convolution, so that stays in.
Instruction* NarrowLoops(Builder& b, Instruction* conv, const IntegerRanges& ranges,
                         const CpuFeatures& features) {
  static constexpr MultiplyInstruction kShort = {
      .operands = {ElementType::kS16, ElementType::kS16}, .steps = 2, .bytes = 1};
  const IntegerOperand kernel(conv->operand(1), ranges);
  const IntegerOperand input = FormsOf(*conv, 0, ranges)[0];
  if (BitWidth(conv->type()) != 32 || !input.range().Holds(input.RangeOfZero(0)) ||
      conv->operand(1)->shape().element_count() > conv->shape().element_count())
    return nullptr;
  std::vector<Multiplier> all = MultipliersOf(*conv, features);
  all.back() = {&kShort, conv->type()};
  std::erase_if(all, [&](const Multiplier& m) {
    return m.instruction->rows > 1 || !input.OffsetInto(m.TypeOf(0)) ||
           kernel.OffsetInto(m.TypeOf(1)) != 0;
  });
  if (all.empty()) return nullptr;
  const Multiplier best = std::ranges::min(all, {}, [&](const Multiplier& m) {
    return std::pair(m.Cost(Product(FoldSizes(*conv))), input.OffsetInto(m.TypeOf(0)) != 0);
  });
  const Factor pixels = {&input, input.OffsetInto(best.TypeOf(0)).value()};
  // Vectors along a row would put the zero point into the padding again for every tap.
  if (pixels.HasZero() && conv->Get(attr::kDimLabels).input_feature != conv->rank() - 1)
    return nullptr;
  return Narrower(b, conv, {best, {pixels, Factor{&kernel, 0}}}).Run();
}

// A correction is usually followed by a bias, and the two are one constant:
// (x - broadcast(p)) + broadcast(q)  ->  x + broadcast(q - p).
Instruction* MergeBias(Builder& b, const Instruction& add) {
  if (!add.Is(Opcode::kAdd) || !IsInteger(add.type())) return nullptr;
  const int which = add.operand(0)->Is(Opcode::kBroadcast) ? 0 : 1;
  const Instruction& bias = *add.operand(which);
  const Instruction& corrected = *add.operand(1 - which);
  if (!bias.Is(Opcode::kBroadcast) || !corrected.Is(Opcode::kSubtract)) return nullptr;
  const Instruction& correction = *corrected.operand(1);
  if (!SameOperation(bias, correction) || bias.operand(0)->dims() != correction.operand(0)->dims())
    return nullptr;
  return Expr(b, corrected.operand(0)) +
         Expr(b, b.Clone(bias, {Expr(b, bias.operand(0)) - Expr(b, correction.operand(0))}));
}

}  // namespace

Instruction* NarrowProduct(Builder& b, Instruction* product, const IntegerRanges& ranges,
                           const CpuFeatures& features) {
  if (product->Is(Opcode::kConvolution) && !IsMatrixProduct(*product))
    return NarrowLoops(b, product, ranges, features);
  const std::array forms = {FormsOf(*product, 0, ranges), FormsOf(*product, 1, ranges)};
  auto is_constant = [&](int side) { return IsKnownConstant(&forms[side][0].source()); };
  if (product->Is(Opcode::kDot) && is_constant(0) && !is_constant(1)) {
    Dims order;
    Instruction* swapped = NarrowProduct(b, Swapped(b, *product, order), ranges, features);
    if (swapped != nullptr) return b.Transpose(swapped, InversePermutation(order));
  }
  if (!IsMatrixProduct(*product) && !(is_constant(1) && HasLargeColumns(*product))) return nullptr;
  const std::optional<Choice> choice = Choose(*product, forms, features);
  return choice ? Narrower(b, product, *choice).Run() : nullptr;
}

absl::StatusOr<bool> NarrowProducts(Module& module, const CpuFeatures& features) {
  bool has_products = false;
  bool changed = false;
  for (Computation* computation : SequentialComputations(module)) {
    if (std::ranges::none_of(computation->instructions(),
                             [](const Instruction* inst) { return IsIntegerProduct(*inst); })) {
      continue;
    }
    IntegerRanges ranges;
    auto narrow = [&](Builder& b, Instruction* inst) -> Instruction* {
      if (IsIntegerProduct(*inst)) {
        Instruction* narrowed = NarrowProduct(b, inst, ranges, features);
        return narrowed == inst ? nullptr : narrowed;
      }
      if (inst->shape().is_array() && IsIntegerOrPred(inst->type())) ranges.Add(inst);
      return inst->shape().is_array() ? MergeBias(b, *inst) : nullptr;
    };
    HLOCC_ASSIGN_OR_RETURN(const bool narrowed, Rewrite(*computation, narrow));
    has_products = true;
    changed |= narrowed;
  }
  return (has_products && RemoveDeadCode(module)) || changed;
}

}  // namespace hlocc
