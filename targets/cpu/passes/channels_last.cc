// A convolution's vectors run along its channels, so those should be neighbours in memory. PyTorch
// gives networks in NCHW, where they lie a whole image apart. Each such convolution is wrapped in
// transposes:
//
//   convolution(x, w), bf01_oi01->bf01
//     ->  transpose(convolution(transpose(x), transpose(w)), b01f_01io->b01f)
//
// Between two layers these cancel, through the activations, pools and joins that lie there. So only
// what enters and leaves the network is moved.

#include "passes/planning/kernel_kind.h"
#include "passes/simplify/optimization.h"
#include "targets/cpu/passes/convolution_passes.h"
#include "targets/cpu/planning/convolution_tuning.h"

namespace hlocc {
namespace {

// An array's dimensions with the spatial ones in the middle, and their labels in that order. In a
// gradient the batch and the features trade parts, so the channels are whichever came second.
Dims PutSpaceBetween(int64_t& a, int64_t& b, Dims& spatial) {
  Dims space = spatial;
  std::ranges::sort(space);
  const Dims order = Concat(Concat({std::min(a, b)}, space), {std::max(a, b)});
  const Dims places = InversePermutation(order);
  a = places[a];
  b = places[b];
  spatial = Pick(places, spatial);
  return order;
}

Dims PutOutputsLast(ConvLabels& labels) {
  const Dims order =
      Concat(labels.kernel_spatial, {labels.kernel_input_feature, labels.kernel_output_feature});
  labels.kernel_spatial = Iota(std::ssize(labels.kernel_spatial));
  labels.kernel_input_feature = std::ssize(order) - 2;
  labels.kernel_output_feature = std::ssize(order) - 1;
  return order;
}

// With `is_in_network`, its computation has matrix products.
Instruction* Wrap(Builder& b, Instruction* conv, bool is_in_network) {
  if (!conv->Is(Opcode::kConvolution) || conv->shape().element_count() == 0) return nullptr;
  ConvLabels l = conv->Get(attr::kDimLabels);
  const int64_t last = conv->rank() - 1;
  const bool has_planar_input = Contains(l.input_spatial, last);
  const bool has_planar_output = Contains(l.output_spatial, last);
  const bool has_outputs_last = l.kernel_output_feature == last;
  // A filter of a few planes has its vectors along their rows.
  const int64_t outputs = conv->dims()[l.output_feature];
  if (outputs < cpu_tuning::kMinChannelsInLanes) return nullptr;
  // So has a depthwise one, for which alone the transposes would not pay.
  if (!is_in_network && (has_planar_input || has_planar_output)) return nullptr;
  // A matrix product packs its kernel from any order.
  if (!has_planar_input && !has_planar_output && (has_outputs_last || IsMatrixProduct(*conv)))
    return nullptr;

  Operands operands = conv->operands();
  if (has_planar_input) {
    operands[0] =
        b.Transpose(operands[0], PutSpaceBetween(l.input_batch, l.input_feature, l.input_spatial));
  }
  // The kernel of a gradient of weights is an image too, and may be shared with other convolutions.
  const bool is_image = Product(Pick(operands[1]->dims(), l.kernel_spatial)) >
                            Product(Pick(conv->dims(), l.output_spatial)) &&
                        l.kernel_input_feature < l.kernel_output_feature;
  if (!has_outputs_last) {
    operands[1] = b.Transpose(
        operands[1], is_image ? PutSpaceBetween(l.kernel_input_feature, l.kernel_output_feature,
                                                l.kernel_spatial)
                              : PutOutputsLast(l));
  }
  const Dims order = has_planar_output
                         ? PutSpaceBetween(l.output_batch, l.output_feature, l.output_spatial)
                         : Iota(conv->rank());
  Instruction* result = b.Clone(*conv, operands);
  result->set_shape(Shape(conv->type(), Pick(conv->dims(), order)));
  result->Set(attr::kDimLabels(l));
  return b.Transpose(result, InversePermutation(order));
}

}  // namespace

absl::StatusOr<bool> PutChannelsLast(Module& module, const CompileOptions& options) {
  if (!CanOptimize(module)) return false;
  bool changed = false;
  for (Computation* computation : SequentialComputations(module)) {
    const bool is_in_network =
        std::ranges::any_of(computation->instructions(),
                            [](const Instruction* inst) { return IsMatrixProduct(*inst); });
    auto wrap = [&](Builder& b, Instruction* inst) { return Wrap(b, inst, is_in_network); };
    HLOCC_ASSIGN_OR_RETURN(const bool wrapped, Rewrite(*computation, wrap));
    changed |= wrapped;
  }
  if (!changed) return false;
  HLOCC_RETURN_IF_ERROR(CancelTransposes(module).status());
  RemoveDeadCode(module);
  HLOCC_RETURN_IF_ERROR(SimplifyAlgebra(module, options).status());
  HLOCC_RETURN_IF_ERROR(FoldConstants(module, {}).status());
  RemoveDeadCode(module);
  return true;
}

}  // namespace hlocc
