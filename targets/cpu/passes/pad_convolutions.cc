// The micro-kernel reads a convolution's input in place, once for each position of the window.
// Testing for padding there would cost more than the arithmetic, so a convolution that runs on it
// gets an input that is already padded and dilated.

#include "lib/ir/rewrite.h"
#include "passes/planning/kernel_kind.h"
#include "targets/cpu/passes/cpu_passes.h"

namespace hlocc {

Instruction* PadForWindow(Builder& b, Instruction* input, const ConvLabels& labels,
                          std::vector<WindowDim>& window) {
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
  Instruction* zero = b.Constant(Literal(Shape(input->type())));
  return b.Op(Opcode::kPad, {input, zero}, {attr::kPadding(padding)});
}

absl::StatusOr<bool> PadConvolutions(Module& module) {
  return RewriteSequential(module, [](Builder& b, Instruction* conv) -> Instruction* {
    if (!conv->Is(Opcode::kConvolution) || !IsMatrixProduct(*conv)) return nullptr;
    std::vector<WindowDim> window = conv->Get(attr::kWindow);
    Instruction* input = PadForWindow(b, conv->operand(0), conv->Get(attr::kDimLabels), window);
    if (input == conv->operand(0)) return nullptr;
    conv->mutable_operands()[0] = input;
    conv->Set(attr::kWindow(window));
    return conv;
  });
}

}  // namespace hlocc
