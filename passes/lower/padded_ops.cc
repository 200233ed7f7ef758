// Most ops run on the padded arrays unchanged, and only their result's sizes need working out. An
// op that would read the padding gets it masked first, with a value that has no effect: zero for a
// dot, the initial value for a reduce. An op that moves elements relative to a dynamic end is
// rebuilt.
#include "passes/lower/padded_ops.h"

#include <cmath>

#include "lib/ir/custom_call.h"
#include "lib/ir/op_forms.h"
#include "passes/lower/call_inliner.h"

namespace hlocc {
namespace {

using enum Opcode;
constexpr ElementType kSize = ElementType::kS32;
using Results = absl::StatusOr<std::vector<Padded>>;

Expr Position(Builder& b, const Dims& sizes, int64_t dim) {
  return {b, b.Iota(Shape(kSize, sizes), dim)};
}

// Which elements are within the sizes along `dims`; null if all are.
Instruction* Inside(Builder& b, const Padded& x, const Dims& dims) {
  Instruction* inside = nullptr;
  for (int64_t d : dims) {
    if (x.sizes[d] == nullptr) continue;
    const Expr along = Position(b, x.array->dims(), d) < SizeOf(b, x, d);
    inside = inside == nullptr ? along : along & Expr(b, inside);
  }
  return inside;
}

class OpPadder {
 public:
  OpPadder(Builder& b, const Instruction& inst, std::vector<Padded> operands)
      : b_(b), inst_(inst), in_(std::move(operands)), x_(in_[0]) {
    inst_.set_shape(StaticShape(inst_.shape()));
    bounds_ = inst_.shape().Leaves()[0].dims();
  }

  Results Run() {
    const Dims& dims = inst_.Get(attr::kDimensions);
    if (inst_.IsElementwise() || inst_.Is(kMap) || inst_.Is(kBitcastConvert)) {
      return Emit(CommonSizes(in_));
    }
    if (IsCustomCall(inst_, CustomCallKind::kPadToStatic)) return PadToStatic();
    if (IsCustomCall(inst_, CustomCallKind::kSliceToDynamic)) return With(x_.array, GivenSizes());
    if (std::ranges::any_of(bounds_, [](int64_t bound) { return bound > INT32_MAX; })) {
      return Error("{} gives a dynamic array, whose sizes are s32, but its shape is {}",
                   inst_.opcode(), inst_.shape());
    }
    auto has_no_zero = [](const Padded& x) { return x.array->type() == ElementType::kF8E8M0FNU; };
    if ((inst_.Is(kDot) || inst_.Is(kConvolution)) && std::ranges::any_of(in_, has_no_zero)) {
      return Unsupported();
    }
    // clang-format off
    switch (inst_.opcode()) {
      case kGetDimensionSize: return With(Size(x_, dims[0]), {});
      case kSetDimensionSize:
        x_.sizes[dims[0]] = Bounded(Array(1), dims[0]);
        return std::vector{x_};
      case kTranspose: return Emit(SizesAlong(x_, dims));
      case kBroadcast: return Broadcast(dims);
      case kReshape: return Reshape(ReshapedSizes());
      case kDynamicReshape: return Reshape(GivenSizes());
      case kReverse: return Reverse(dims);
      case kSlice: return Slice();
      case kPad: return Pad();
      case kConcatenate: return Concatenate(dims[0]);
      case kDynamicSlice: return DynamicSlice();
      case kDynamicUpdateSlice: return DynamicUpdateSlice();
      case kGather: return Gather();
      case kScatter: return Scatter();
      case kReduce: case kReduceWindow: return Reduce();
      case kSelectAndScatter: return SelectAndScatter();
      case kSort: return Sort(dims[0]);
      case kTopk: return TopK();
      case kDot: return Dot();
      case kConvolution: return Convolution();
      case kFft: return Batched(std::ssize(inst_.Get(attr::kFftLength)));
      case kCholesky: case kTriangularSolve: return Batched(2);
      default: return Unsupported();
    }
    // clang-format on
  }

 private:
  absl::Status Unsupported() const {
    return UnsupportedError(
        "{} is not supported on these dynamic dimensions; pad the array to a fixed size",
        inst_.opcode());
  }

  Expr Array(size_t i) { return {b_, in_[i].array}; }
  Expr Size(const Padded& x, int64_t dim) { return SizeOf(b_, x, dim); }
  // Sums and products of sizes are worked out as indices, since they may not fit a size.
  Expr WideSize(const Padded& x, int64_t dim) { return AsIndex(Size(x, dim)); }
  Expr Bounded(Expr size, int64_t dim) {
    return size.Max(size.Int(0)).Min(size.Int(bounds_[dim])).As(kSize);
  }
  void Mask(size_t i, const Dims& dims, Instruction* fill) {
    in_[i].array = Masked(b_, in_[i], dims, fill);
  }

  static Operands SizesAlong(const Padded& x, const Dims& dims) {
    Operands sizes;
    for (int64_t d : dims) sizes.push_back(x.sizes[d]);
    return sizes;
  }

  // For each dimension, the first dynamic size that any of the arrays has.
  static Operands CommonSizes(std::span<const Padded> arrays) {
    Operands sizes;
    for (const Padded& x : arrays) {
      sizes.resize(std::max(sizes.size(), x.sizes.size()));
      for (size_t d = 0; d < x.sizes.size(); ++d)
        sizes[d] = sizes[d] != nullptr ? sizes[d] : x.sizes[d];
    }
    return sizes;
  }

  // The operands after the first, as sizes.
  Operands GivenSizes() {
    Operands sizes;
    for (size_t d = 0; d < bounds_.size(); ++d) {
      sizes.push_back(b_.origin()->shape().is_dynamic(d)
                          ? static_cast<Instruction*>(Bounded(Array(d + 1), d))
                          : nullptr);
    }
    return sizes;
  }

  std::vector<Padded> With(Instruction* value, Operands sizes) {
    sizes.resize(bounds_.size());
    std::vector<Padded> leaves;
    for (const Expr& leaf : LeavesOf(b_, value)) leaves.emplace_back(leaf).sizes = sizes;
    return leaves;
  }

  Instruction* Clone() {
    Operands operands;
    for (const Padded& operand : in_) operands.push_back(operand.array);
    return b_.Clone(inst_, std::move(operands));
  }

  std::vector<Padded> Emit(Operands sizes) { return With(Clone(), std::move(sizes)); }

  Results PadToStatic() {
    std::vector<Padded> leaves = {Padded(Masked(b_, x_, Iota(x_.array->rank()), Array(0).Int(0)))};
    for (int64_t d = 0; d < x_.array->rank(); ++d) leaves.emplace_back(Size(x_, d));
    return leaves;
  }

  Results Broadcast(const Dims& dims) {
    Operands sizes(bounds_.size(), nullptr);
    for (size_t d = 0; d < dims.size(); ++d) sizes[dims[d]] = x_.sizes[d];
    return Emit(sizes);
  }

  // A reshape regroups runs of dimensions whose bounds have equal products. In each run, one
  // dimension of the result takes up what the dynamic sizes lack.
  absl::StatusOr<Operands> ReshapedSizes() {
    const Dims& from = x_.array->dims();
    Operands sizes(bounds_.size(), nullptr);
    if (Product(from) == 0) return sizes;
    const Shape& declared = b_.origin()->shape();
    const int64_t inferred =
        inst_.Has(attr::kInferredDimension) ? inst_.Get(attr::kInferredDimension) : -1;
    auto fitness = [&](int64_t d) {
      return std::tuple(d == inferred, declared.is_dynamic(d), bounds_[d] > 1);
    };
    for (int64_t i = 0, j = 0; i < std::ssize(from);) {
      const int64_t first_in = i;
      const int64_t first_out = j;
      int64_t product_in = from[i++];
      int64_t product_out = 1;
      while (product_in != product_out || (j == first_out && j < inst_.rank() && bounds_[j] == 1)) {
        product_in < product_out ? product_in *= from[i++] : product_out *= bounds_[j++];
      }
      if (std::none_of(&x_.sizes[first_in], x_.sizes.data() + i, std::identity())) continue;
      if (j == first_out) return Unsupported();
      int64_t taker = first_out;
      for (int64_t d = first_out; d < j; ++d) taker = fitness(d) > fitness(taker) ? d : taker;
      Expr total = WideSize(x_, first_in);
      for (int64_t d = first_in + 1; d < i; ++d) total = total * WideSize(x_, d);
      sizes[taker] = (total / (product_out / bounds_[taker])).As(kSize);
    }
    return sizes;
  }

  // Each element of the result finds its place among the real elements, and that place's index.
  Results Reshape(absl::StatusOr<Operands> sizes) {
    HLOCC_RETURN_IF_ERROR(sizes.status());
    const Padded result = With(Array(0).Reshape(bounds_), *sizes)[0];
    auto only_major = [](const Operands& all) {
      return all.empty() || std::none_of(all.begin() + 1, all.end(), std::identity());
    };
    if (only_major(x_.sizes) && only_major(result.sizes)) return std::vector{result};
    Expr place = IndexConstant(b_, 0).Broadcast(bounds_);
    for (int64_t d = 0; d < inst_.rank(); ++d) {
      place = place * WideSize(result, d) + IndexIota(b_, bounds_, d);
    }
    const Dims strides = RowMajorStrides(x_.array->dims());
    Expr source = place.Int(0).Broadcast(bounds_);
    for (int64_t d = x_.array->rank() - 1; d >= 0; --d) {
      const Expr size = WideSize(x_, d);
      source = source + place % size * strides[d];
      place = place / size;
    }
    return With(Array(0).Take(source), *sizes);
  }

  Results Reverse(const Dims& dims) {
    Expr source = IndexConstant(b_, 0);
    for (int64_t d = 0; d < inst_.rank(); ++d) {
      const Expr i = IndexIota(b_, bounds_, d);
      source = source * bounds_[d] + (Contains(dims, d) ? WideSize(x_, d) - 1 - i : i);
    }
    return With(Array(0).Take(source), x_.sizes);
  }

  Results Slice() {
    for (int64_t d = 0; d < inst_.rank(); ++d) {
      if (x_.sizes[d] == nullptr) continue;
      const SliceDim& slice = inst_.Get(attr::kSlice)[d];
      const bool stays = b_.origin()->shape().is_dynamic(d) || bounds_[d] == x_.array->dims()[d];
      x_.sizes[d] =
          stays ? static_cast<Instruction*>(Bounded(
                      (WideSize(x_, d) + (slice.stride - 1 - slice.start)) / slice.stride, d))
                : nullptr;
    }
    return Emit(x_.sizes);
  }

  Results Pad() {
    Mask(0, Iota(inst_.rank()), Array(1));
    for (int64_t d = 0; d < inst_.rank(); ++d) {
      if (x_.sizes[d] == nullptr) continue;
      const PadDim& pad = inst_.Get(attr::kPadding)[d];
      const Expr size = WideSize(x_, d);
      x_.sizes[d] =
          Bounded(size + (size - 1).Max(size.Int(0)) * pad.interior + (pad.low + pad.high), d);
    }
    return Emit(x_.sizes);
  }

  // Each operand is written where the real elements of the one before it end.
  Results Concatenate(int64_t dim) {
    Operands sizes = CommonSizes(in_);
    if (sizes[dim] == nullptr) return Emit(sizes);
    Instruction* result = Zeros(b_, inst_.shape());
    Expr end(b_, Zeros(b_, Shape(kSize)));
    for (const Padded& part : in_) {
      Operands operands(2 + bounds_.size(), end.Int(0));
      operands[0] = result;
      operands[1] = part.array;
      operands[2 + dim] = end;
      result = b_.Op(kDynamicUpdateSlice, operands);
      end = end + Size(part, dim);
    }
    sizes[dim] = end;
    return With(result, sizes);
  }

  // Clamps the start indices, which begin at operand `first`, so that `box` is within the sizes.
  void ClampStarts(size_t first, const Padded& box) {
    for (size_t d = 0; d < bounds_.size(); ++d) {
      const Expr start = AsIndex(Array(first + d)).Min(AsIndex(Size(x_, d) - Size(box, d)));
      in_[first + d] = Padded(start.Max(start.Int(0)));
    }
  }

  Results DynamicSlice() {
    ClampStarts(1, Padded(Zeros(b_, inst_.shape())));
    for (size_t d = 0; d < bounds_.size(); ++d) {
      if (bounds_[d] != x_.array->dims()[d]) x_.sizes[d] = nullptr;
    }
    return Emit(x_.sizes);
  }

  Results DynamicUpdateSlice() {
    const Padded& update = in_[1];
    ClampStarts(2, update);
    if (!update.is_dynamic()) return Emit(x_.sizes);
    Expr source = IndexConstant(b_, 0);
    Expr updated = source >= 0;
    for (int64_t d = 0; d < inst_.rank(); ++d) {
      const Expr i = IndexIota(b_, bounds_, d) - Array(2 + d);
      source = source * update.array->dims()[d] + i;
      updated = updated & (i >= 0) & (i < WideSize(update, d));
    }
    return With(updated.Select(Array(1).Take(source), x_.array), x_.sizes);
  }

  // For each element of the index array, the last start at which a window is within the sizes.
  Expr LastStarts(const IndexedWindows& form, const Dims& index_sizes) {
    Exprs lasts;
    for (int64_t d : form.start_dims) lasts.push_back(WideSize(x_, d) - form.sizes[d]);
    if (lasts.size() <= 1) return lasts.empty() ? IndexConstant(b_, 0) : lasts[0];
    return Stack(b_, lasts, 0).Broadcast(index_sizes, {form.index_vector_dim});
  }

  Results Gather() {
    const IndexedWindows form(*b_.origin());
    Operands sizes(bounds_.size(), nullptr);
    for (size_t i = 0; i < form.position_dims.size(); ++i) {
      sizes[form.position_dims[i]] = in_[1].sizes[form.index_dims[i]];
    }
    for (size_t i = 0; i < form.window_dims.size(); ++i) {
      const int64_t d = form.operand_window_dims[i];
      if (form.sizes[d] == x_.array->dims()[d]) sizes[form.window_dims[i]] = x_.sizes[d];
    }
    in_[1].array = AsIndex(Array(1)).Min(LastStarts(form, in_[1].array->dims()));
    inst_.Erase(attr::kIndicesAreSorted);
    return Emit(sizes);
  }

  // A window that must not be written is given the index -1.
  Results Scatter() {
    const IndexedWindows form(*b_.origin());
    const size_t count = in_.size() / 2;
    Padded& indices = in_[count];
    for (size_t i = 0; i < form.window_dims.size(); ++i) {
      const int64_t d = form.operand_window_dims[i];
      if (in_.back().sizes[form.window_dims[i]] == nullptr) continue;
      if (Contains(form.start_dims, d) || x_.sizes[d] == nullptr) return Unsupported();
    }
    if (form.start_dims.empty() && indices.is_dynamic()) return Unsupported();
    const Expr starts = AsIndex(Array(count));
    indices.array = (LastStarts(form, starts->dims()) >= starts).Select(starts, starts.Int(-1));
    Mask(count, form.index_dims, starts.Int(-1));
    inst_.Erase(attr::kIndicesAreSorted);
    inst_.Erase(attr::kUniqueIndices);
    return Emit(CommonSizes(std::span(in_).first(count)));
  }

  Instruction* WindowCount(Instruction* size, const WindowDim& w, int64_t dim) {
    if (size == nullptr) return nullptr;
    const Expr count = AsIndex({b_, size});
    const Expr dilated = ((count - 1) * w.base_dilation + 1).Max(count.Int(0));
    const int64_t span = (w.size - 1) * w.window_dilation + 1;
    return Bounded((dilated + (w.pad_low + w.pad_high - span + w.stride)) / w.stride, dim);
  }

  Results Reduce() {
    const size_t count = in_.size() / 2;
    const Dims all = Iota(x_.array->rank());
    const Dims& reduced = inst_.Is(kReduce) ? inst_.Get(attr::kDimensions) : all;
    Operands sizes = CommonSizes(in_);
    for (size_t k = 0; k < count; ++k) {
      in_[k].sizes = sizes;
      Mask(k, reduced, Array(count + k));
    }
    if (inst_.Is(kReduce)) return Emit(SizesAlong(x_, OtherDims(std::ssize(all), reduced)));
    for (int64_t d : all) sizes[d] = WindowCount(sizes[d], inst_.Get(attr::kWindow)[d], d);
    return Emit(sizes);
  }

  Results SelectAndScatter() {
    for (int64_t d = 0; d < inst_.rank(); ++d) {
      const bool dynamic = x_.sizes[d] != nullptr || in_[1].sizes[d] != nullptr;
      if (dynamic && inst_.Get(attr::kWindow)[d] != WindowDim()) return Unsupported();
    }
    return Emit(x_.sizes);
  }

  // One more operand says which elements are real, and those come first.
  Results Sort(int64_t dim) {
    x_.sizes = CommonSizes(in_);
    Instruction* real = Inside(b_, x_, {dim});
    if (real == nullptr) return Emit(x_.sizes);
    const Computation& comparator = *inst_.Get(attr::kToApply);
    std::vector<Padded> sorted = in_;
    sorted.emplace_back(real);
    Builder c(b_.module()->AddComputation(comparator.name()), b_.origin());
    Exprs parameters;
    Operands operands;
    std::vector<Shape> shapes;
    for (const Padded& operand : sorted) {
      operands.push_back(operand.array);
      shapes.push_back(operand.array->shape());
      for (int side = 0; side < 2; ++side) {
        parameters.emplace_back(c,
                                c.Parameter(std::ssize(parameters), Shape(operand.array->type())));
      }
    }
    const Expr before(c, InlineBody(c, comparator, parameters));
    c.computation()->set_root(parameters[parameters.size() - 2] &
                              (parameters.back().Apply(kNot) | before));
    inst_.Set(attr::kToApply(c.computation()));
    inst_.set_shape(Shape::Tuple(shapes));
    sorted = With(b_.Clone(inst_, operands), x_.sizes);
    sorted.pop_back();
    return sorted;
  }

  // The padding gets the last value in the order, and loses ties by its higher index.
  Results TopK() {
    const int64_t last = x_.array->rank() - 1;
    if (x_.sizes[last] == nullptr) return Emit(x_.sizes);
    const ElementType type = x_.array->type();
    const Expr end(
        b_, b_.Splat(Shape(ElementType::kF64), inst_.Get(attr::kLargest) ? -HUGE_VAL : HUGE_VAL));
    if (!IsInteger(type) && !IsFloat(type)) return Unsupported();
    Mask(0, {last},
         (IsFloat(type) ? end.Real(inst_.Get(attr::kLargest) ? -NAN : NAN) : end).As(type));
    x_.sizes[last] = Bounded(Size(x_, last), last);
    return Emit(x_.sizes);
  }

  Results Dot() {
    const Dims batch[] = {inst_.Get(attr::kLhsBatchDims), inst_.Get(attr::kRhsBatchDims)};
    const Dims summed[] = {inst_.Get(attr::kLhsContractingDims),
                           inst_.Get(attr::kRhsContractingDims)};
    for (const Dims* pair : {batch, summed}) {
      for (size_t i = 0; i < pair[0].size(); ++i)
        Share(x_.sizes[pair[0][i]], in_[1].sizes[pair[1][i]]);
    }
    Operands sizes = SizesAlong(x_, batch[0]);
    for (size_t side = 0; side < 2; ++side) {
      Mask(side, summed[side], Array(side).Int(0));
      const Dims free = OtherDims(in_[side].array->rank(), batch[side], summed[side]);
      std::ranges::copy(SizesAlong(in_[side], free), std::back_inserter(sizes));
    }
    return Emit(sizes);
  }

  Results Convolution() {
    const ConvLabels& labels = inst_.Get(attr::kDimLabels);
    Padded& kernel = in_[1];
    Instruction*& features = x_.sizes[labels.input_feature];
    Instruction* batch = x_.sizes[labels.input_batch];
    const bool grouped =
        inst_.Get(attr::kFeatureGroupCount) > 1 || inst_.Get(attr::kBatchGroupCount) > 1;
    if (std::ranges::any_of(SizesAlong(kernel, labels.kernel_spatial), std::identity()) ||
        (grouped && (kernel.is_dynamic() || features != nullptr)) ||
        (inst_.Get(attr::kBatchGroupCount) > 1 && batch != nullptr)) {
      return Unsupported();
    }
    Share(features, kernel.sizes[labels.kernel_input_feature]);
    Mask(0, Concat(labels.input_spatial, {labels.input_feature}), Array(0).Int(0));
    Mask(1, {labels.kernel_input_feature}, Array(1).Int(0));
    Operands sizes(bounds_.size(), nullptr);
    sizes[labels.output_batch] = batch;
    sizes[labels.output_feature] = kernel.sizes[labels.kernel_output_feature];
    for (size_t i = 0; i < labels.output_spatial.size(); ++i) {
      const int64_t d = labels.output_spatial[i];
      sizes[d] = WindowCount(x_.sizes[labels.input_spatial[i]], inst_.Get(attr::kWindow)[i], d);
    }
    return Emit(sizes);
  }

  // An op on independent problems, each of which takes up the last `rank` dimensions.
  Results Batched(int64_t rank) {
    const Operands sizes = CommonSizes(in_);
    if (std::any_of(sizes.end() - rank, sizes.end(), std::identity())) return Unsupported();
    return Emit(sizes);
  }

  // Of two dimensions that must be the same size, either may be the one known to be dynamic.
  static void Share(Instruction*& a, Instruction*& b) { a = b = a != nullptr ? a : b; }

  Builder& b_;
  Instruction inst_;
  std::vector<Padded> in_;
  Padded& x_;    // The first operand.
  Dims bounds_;  // Of the result, or its first array.
};

}  // namespace

Shape StaticShape(const Shape& shape) {
  if (!shape.is_tuple()) return Shape(shape.type(), shape.dims());
  std::vector<Shape> elements;
  for (const Shape& element : shape.elements()) elements.push_back(StaticShape(element));
  return Shape::Tuple(std::move(elements));
}

Expr SizeOf(Builder& b, const Padded& x, int64_t dim) {
  return {b,
          x.sizes[dim] != nullptr ? x.sizes[dim] : b.SplatInt(Shape(kSize), x.array->dims()[dim])};
}

Expr Masked(Builder& b, const Padded& x, const Dims& dims, Instruction* fill) {
  Instruction* inside = Inside(b, x, dims);
  return inside == nullptr ? Expr(b, x.array) : Expr(b, inside).Select(x.array, fill);
}

absl::StatusOr<std::vector<Padded>> PadOp(Builder& b, const Instruction& inst,
                                          std::vector<Padded> operands) {
  return OpPadder(b, inst, std::move(operands)).Run();
}

}  // namespace hlocc
