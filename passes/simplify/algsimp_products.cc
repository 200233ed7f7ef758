// Dots that sum nothing, and data movement that a convolution's window can express.

#include "passes/simplify/queries.h"
#include "passes/simplify/rule.h"

namespace hlocc {
namespace {

// One operand of an outer product, spread over the result. Its free dimensions go from
// `first_free`.
Instruction* Spread(Builder& b, const Instruction& dot, Instruction* x, const Dims& batch,
                    const Dims& contracting, int64_t first_free) {
  const Dims kept = OtherDims(x->rank(), contracting);
  Dims dims;
  for (int64_t d : kept) dims.push_back(Contains(batch, d) ? IndexOf(batch, d) : first_free++);
  return b.Broadcast(b.Reshape(x, Pick(x->dims(), kept)), dot.dims(), dims);
}

Instruction* DotAsMultiply(RuleBuilder& b, Instruction* inst) {
  Instruction* lhs = inst->operand(0);
  Instruction* rhs = inst->operand(1);
  const Dims& lhs_contracting = inst->Get(attr::kLhsContractingDims);
  if (Product(Pick(lhs->dims(), lhs_contracting)) != 1 || inst->Has(attr::kDotAlgorithm) ||
      inst->type() == ElementType::kF8E8M0FNU || lhs->type() != inst->type() ||
      rhs->type() != inst->type()) {
    return nullptr;
  }
  const Dims& lhs_batch = inst->Get(attr::kLhsBatchDims);
  Instruction* x = Spread(b, *inst, lhs, lhs_batch, lhs_contracting, std::ssize(lhs_batch));
  Instruction* y =
      Spread(b, *inst, rhs, inst->Get(attr::kRhsBatchDims), inst->Get(attr::kRhsContractingDims),
             lhs->rank() - std::ssize(lhs_contracting));
  // A sum starts from 0, so it is never -0.
  return b.Op(Opcode::kAdd, {b.Op(Opcode::kMultiply, {x, y}), b.Splat(inst->shape(), 0)});
}

Instruction* WithWindow(Builder& b, const Instruction& convolution, int64_t i, Instruction* operand,
                        std::vector<WindowDim> window) {
  Instruction* result = b.Clone(convolution, convolution.operands());
  result->mutable_operands()[i] = operand;
  result->Set(attr::kWindow(std::move(window)));
  return result;
}

Instruction* ConvolvePad(RuleBuilder& b, Instruction* inst) {
  const Instruction* pad = inst->operand(0);
  if (!pad->Is(Opcode::kPad) || !IsSplatOf(pad->operand(1), 0.0)) return nullptr;
  const auto window =
      WindowWithPad(inst->Get(attr::kWindow), inst->Get(attr::kDimLabels).input_spatial, *pad);
  return window ? WithWindow(b, *inst, 0, pad->operand(0), *window) : nullptr;
}

Instruction* ConvolveReverse(RuleBuilder& b, Instruction* inst) {
  const Instruction* reverse = inst->operand(1);
  if (!reverse->Is(Opcode::kReverse)) return nullptr;
  std::vector<WindowDim> window = inst->Get(attr::kWindow);
  for (int64_t dim : reverse->Get(attr::kDimensions)) {
    const int64_t i = IndexOf(inst->Get(attr::kDimLabels).kernel_spatial, dim);
    if (i < 0) return nullptr;
    window[i].reversed = !window[i].reversed;
  }
  return WithWindow(b, *inst, 1, reverse->operand(0), window);
}

}  // namespace

Rules ProductRules() {
  return {
      Rule("dot-as-multiply", Opcode::kDot, DotAsMultiply),
      Rule("convolution-pad", Opcode::kConvolution, ConvolvePad),
      Rule("convolution-reverse", Opcode::kConvolution, ConvolveReverse),
  };
}

}  // namespace hlocc
