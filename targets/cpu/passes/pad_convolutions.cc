// The micro-kernel reads a convolution's input in place, once for each position of the window.
// It tests for padding each time, which costs more than the arithmetic unless a pixel has many
// channels. Any other convolution gets an input that is already padded and dilated.

#include "lib/analysis/reducer.h"
#include "lib/ir/rewrite.h"
#include "passes/planning/kernel_kind.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/planning/convolution_tuning.h"

namespace hlocc {

namespace {

// Whether one test for padding serves a long run of floats.
bool HasLongPixels(const Instruction& conv) {
  const Instruction& input = *conv.operand(0);
  const ProductDims dims = DimsOfProduct(conv);
  const int64_t outputs = conv.dims()[dims.columns[0]] / dims.groups;
  auto has_holes = [](const WindowDim& dim) { return dim.base_dilation > 1; };
  return conv.Get(attr::kDimLabels).input_feature == input.rank() - 1 && IsFloat(input.type()) &&
         input.type() == AccumulatorType(conv) && !input.Is(Opcode::kConvert) &&
         !input.Is(Opcode::kTranspose) &&
         std::min(FoldSizes(conv).back(), outputs) >= cpu_tuning::kMinChannelsToTestPadding &&
         std::ranges::none_of(conv.Get(attr::kWindow), has_holes);
}

}  // namespace

Instruction* PadForWindow(Builder& b, Instruction* input, const ConvLabels& labels,
                          std::vector<WindowDim>& window, Instruction* zero) {
  std::vector<PadDim> padding(input->rank());
  bool needed = false;
  for (size_t i = 0; i < window.size(); ++i) {
    // Negative padding stays in the window, where it costs nothing.
    PadDim& pad = padding[labels.input_spatial[i]];
    pad = {std::max<int64_t>(window[i].pad_low, 0), std::max<int64_t>(window[i].pad_high, 0),
           window[i].base_dilation - 1};
    window[i].pad_low -= pad.low;
    window[i].pad_high -= pad.high;
    window[i].base_dilation = 1;
    needed |= pad != PadDim{};
  }
  if (!needed) return input;
  return b.Op(Opcode::kPad, {input, zero}, {attr::kPadding(padding)});
}

absl::StatusOr<bool> PadConvolutions(Module& module) {
  return RewriteSequential(module, [](Builder& b, Instruction* conv) -> Instruction* {
    if (!conv->Is(Opcode::kConvolution) || !IsMatrixProduct(*conv) || HasLongPixels(*conv))
      return nullptr;
    std::vector<WindowDim> window = conv->Get(attr::kWindow);
    Instruction* zero = b.Constant(Literal(Shape(conv->operand(0)->type())));
    Instruction* input =
        PadForWindow(b, conv->operand(0), conv->Get(attr::kDimLabels), window, zero);
    if (input == conv->operand(0)) return nullptr;
    conv->mutable_operands()[0] = input;
    conv->Set(attr::kWindow(window));
    return conv;
  });
}

}  // namespace hlocc
