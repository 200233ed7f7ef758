// The micro-kernel reads a convolution's input in place, once for each position of the window.
// Testing for padding there would cost more than the arithmetic, so a convolution that runs on it
// gets an input that is already padded and dilated.

#include "lib/ir/rewrite.h"
#include "passes/planning/kernel_kind.h"
#include "targets/cpu/passes/cpu_passes.h"

namespace hlocc {
namespace {

Instruction* PadInput(Builder& b, Instruction* conv) {
  if (!conv->Is(Opcode::kConvolution) || !IsMatrixProduct(*conv)) return nullptr;
  Instruction* input = conv->operand(0);
  std::vector<WindowDim> window = conv->Get(attr::kWindow);
  std::vector<PadDim> padding(input->rank());
  bool needed = false;
  for (size_t i = 0; i < window.size(); ++i) {
    // Negative padding stays in the window, where it costs nothing.
    PadDim& pad = padding[conv->Get(attr::kDimLabels).input_spatial[i]];
    pad = {std::max<int64_t>(window[i].pad_low, 0), std::max<int64_t>(window[i].pad_high, 0),
           window[i].base_dilation - 1};
    window[i].pad_low -= pad.low;
    window[i].pad_high -= pad.high;
    window[i].base_dilation = 1;
    needed |= pad != PadDim{};
  }
  if (!needed) return nullptr;
  Instruction* zero = b.Constant(Literal(Shape(input->type())));
  conv->mutable_operands()[0] = b.Op(Opcode::kPad, {input, zero}, {attr::kPadding(padding)});
  conv->Set(attr::kWindow(window));
  return conv;
}

}  // namespace

absl::StatusOr<bool> PadConvolutions(Module& module) { return RewriteSequential(module, PadInput); }

}  // namespace hlocc
