// A transposed convolution, such as the gradient of a strided one, spreads its input `d` apart, and
// most of its products are with the holes. Output d * q + r meets only the weights r, d + r, and so
// on, which makes each remainder r an ordinary convolution of the input as it is:
//
//   y[d * q + r] = sum over t of x[q - t] * k[d * t + r]      (k back to front)
//
// The remainders that have equally many weights run as one convolution, as further output features,
// and the results are interleaved.

#include "passes/kernels/kernel_passes.h"

namespace hlocc {
namespace {

Dims Inserted(Dims dims, int64_t position, int64_t value) {
  dims.insert(dims.begin() + position, value);
  return dims;
}

// Cuts `dim` into an outer part and an inner one of size `inner`, which goes last.
Instruction* SplitOff(Builder& b, Instruction* x, int64_t dim, int64_t inner) {
  Dims sizes = x->dims();
  sizes[dim] /= inner;
  return b.Transpose(b.Reshape(x, Inserted(sizes, dim + 1, inner)),
                     Concat(OtherDims(x->rank() + 1, {dim + 1}), {dim + 1}));
}

// Makes the last dimension the inner part of `dim`.
Instruction* MergeInto(Builder& b, Instruction* x, int64_t dim) {
  Dims sizes(x->dims().begin(), x->dims().end() - 1);
  sizes[dim] *= x->dims().back();
  return b.Reshape(b.Transpose(x, Inserted(Iota(x->rank() - 1), dim + 1, x->rank() - 1)), sizes);
}

// Pads or crops `dim` to `size`, with `low` zeros in front.
Instruction* Resize(Builder& b, Instruction* x, int64_t dim, int64_t low, int64_t size) {
  std::vector<PadDim> padding(x->rank());
  padding[dim] = {low, size - x->dims()[dim] - low};
  if (padding[dim] == PadDim{}) return x;
  return b.Op(Opcode::kPad, {x, b.Constant(Literal(Shape(x->type())))}, {attr::kPadding(padding)});
}

// Returns null if no dimension is dilated.
Instruction* Split(Builder& b, Instruction* conv) {
  if (!conv->Is(Opcode::kConvolution) || conv->shape().element_count() == 0 ||
      conv->operand(0)->shape().element_count() == 0) {
    return nullptr;
  }
  std::vector<WindowDim> window = conv->Get(attr::kWindow);
  auto dilated = std::ranges::find_if(window, [](const WindowDim& dim) {
    return dim.base_dilation > 1 && dim.stride == 1 && dim.window_dilation == 1;
  });
  if (dilated == window.end()) return nullptr;
  const WindowDim old = *dilated;
  const ConvLabels& labels = conv->Get(attr::kDimLabels);
  const int64_t spatial = dilated - window.begin();
  const int64_t weight_dim = labels.kernel_spatial[spatial];
  const int64_t output_dim = labels.output_spatial[spatial];
  const int64_t d = old.base_dilation;
  const int64_t most_weights = CeilDiv(old.size, d);
  // Only the q that the result has: a gradient of weights is a small part of the full convolution.
  const int64_t start = old.size - 1 - old.pad_low;
  const int64_t first = FloorDiv(start, d);
  Dims sizes = conv->dims();
  sizes[output_dim] = CeilDiv(start + sizes[output_dim], d) - first;
  const int64_t pad_high =
      first + sizes[output_dim] - conv->operand(0)->dims()[labels.input_spatial[spatial]];

  Instruction* kernel = conv->operand(1);
  if (!old.reversed) kernel = b.Op(Opcode::kReverse, {kernel}, {attr::kDimensions({weight_dim})});
  kernel = SplitOff(b, Resize(b, kernel, weight_dim, 0, most_weights * d), weight_dim, d);
  Operands parts;
  auto add_remainders = [&](int64_t begin, int64_t end, int64_t weights) {
    if (begin == end) return;
    if (weights == 0) {
      return parts.push_back(b.Splat(Shape(conv->type(), Concat(sizes, {end - begin})), 0));
    }
    Instruction* some =
        b.SliceInDim(b.SliceInDim(kernel, conv->rank(), begin, end), weight_dim, 0, weights);
    Instruction* part =
        b.Clone(*conv, {conv->operand(0), MergeInto(b, some, labels.kernel_output_feature)});
    *dilated = {
        .size = weights, .pad_low = weights - 1 - first, .pad_high = pad_high, .reversed = true};
    part->Set(attr::kWindow(window));
    Dims part_sizes = sizes;
    part_sizes[labels.output_feature] *= end - begin;
    part->set_shape(Shape(conv->type(), part_sizes));
    if (Instruction* split = Split(b, part)) part = split;
    parts.push_back(SplitOff(b, part, labels.output_feature, end - begin));
  };
  add_remainders(0, old.size % d, old.size / d + 1);
  add_remainders(old.size % d, d, old.size / d);
  return Resize(b, MergeInto(b, b.Concatenate(parts, conv->rank()), output_dim), output_dim,
                first * d - start, conv->dims()[output_dim]);
}

}  // namespace

absl::StatusOr<bool> SplitDilations(Module& module) {
  HLOCC_ASSIGN_OR_RETURN(const bool changed, RewriteSequential(module, Split));
  if (changed) RemoveDeadCode(module);
  return changed;
}

}  // namespace hlocc
