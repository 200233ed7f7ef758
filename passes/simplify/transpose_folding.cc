// A dot or a convolution names its operands' dimensions, so a transpose beside it is only a change
// of those names. A triangular solve has options to the same effect. A transpose also moves past
// elementwise ops, to meet a dot or another transpose.

#include "lib/ir/custom_call.h"
#include "lib/ir/lapack_call.h"
#include "passes/simplify/optimization.h"
#include "passes/simplify/queries.h"
#include "passes/simplify/rule.h"

namespace hlocc {
namespace {

Dims FreeDims(const Instruction* dot, int side) {
  return OtherDims(dot->operand(side)->rank(), dot->Get(kDotSides[side].batch),
                   dot->Get(kDotSides[side].contracting));
}

// The free dimensions must keep their order, or the result would need a transpose instead.
Instruction* DotOperand(RuleBuilder& b, Instruction* inst) {
  for (int side = 0; side < 2; ++side) {
    const Instruction* transpose = inst->operand(side);
    if (!transpose->Is(Opcode::kTranspose)) continue;
    const Dims& permutation = transpose->Get(attr::kDimensions);
    if (!std::ranges::is_sorted(Pick(permutation, FreeDims(inst, side)))) continue;
    Instruction* dot = b.Clone(*inst, inst->operands());
    dot->mutable_operands()[side] = transpose->operand(0);
    for (AttrKey<Dims> key : {kDotSides[side].batch, kDotSides[side].contracting}) {
      SetDims(dot, key, Pick(permutation, inst->Get(key)));
    }
    return dot;
  }
  return nullptr;
}

// Whether `operand_precision={a,b}` says the same of both operands.
bool HasEvenPrecision(const Instruction* dot) {
  const std::vector<Precision>& precisions = dot->Get(attr::kOperandPrecision);
  return precisions.size() < 2 || precisions[0] == precisions[1];
}

// (a b)^T is b^T a^T.
Instruction* DotResult(RuleBuilder& b, Instruction* inst) {
  const Instruction* dot = inst->operand(0);
  if (!dot->Is(Opcode::kDot) || !b.HasOneUse(dot) || !HasEvenPrecision(dot)) return nullptr;
  Dims swapped = Iota(dot->rank());
  const auto first_free = swapped.begin() + std::ssize(dot->Get(attr::kLhsBatchDims));
  std::rotate(first_free, first_free + std::ssize(FreeDims(dot, 0)), swapped.end());
  if (swapped != inst->Get(attr::kDimensions)) return nullptr;
  Instruction* result = b.Resized(*dot, inst->dims(), {dot->operand(1), dot->operand(0)});
  for (int side = 0; side < 2; ++side) {
    SetDims(result, kDotSides[side].batch, dot->Get(kDotSides[1 - side].batch));
    SetDims(result, kDotSides[side].contracting, dot->Get(kDotSides[1 - side].contracting));
  }
  return result;
}

void Relabel(const Dims& new_dims, int64_t& first, int64_t& second, Dims& spatial) {
  first = new_dims[first];
  second = new_dims[second];
  spatial = Pick(new_dims, spatial);
}

Instruction* ConvolutionOperand(RuleBuilder& b, Instruction* inst) {
  const int side = inst->operand(0)->Is(Opcode::kTranspose) ? 0 : 1;
  const Instruction* transpose = inst->operand(side);
  if (!transpose->Is(Opcode::kTranspose) || inst->operand_count() != 2) return nullptr;
  const Dims& permutation = transpose->Get(attr::kDimensions);
  ConvLabels l = inst->Get(attr::kDimLabels);
  if (side == 0) {
    Relabel(permutation, l.input_batch, l.input_feature, l.input_spatial);
  } else {
    Relabel(permutation, l.kernel_input_feature, l.kernel_output_feature, l.kernel_spatial);
  }
  Instruction* result = b.Clone(*inst, inst->operands());
  result->mutable_operands()[side] = transpose->operand(0);
  result->Set(attr::kDimLabels(l));
  return result;
}

Instruction* ConvolutionResult(RuleBuilder& b, Instruction* inst) {
  const Instruction* convolution = inst->operand(0);
  if (!convolution->Is(Opcode::kConvolution) || !b.HasOneUse(convolution)) return nullptr;
  ConvLabels l = convolution->Get(attr::kDimLabels);
  Relabel(InversePermutation(inst->Get(attr::kDimensions)), l.output_batch, l.output_feature,
          l.output_spatial);
  Instruction* result = b.Resized(*convolution, inst->dims(), convolution->operands());
  result->Set(attr::kDimLabels(l));
  return result;
}

bool TransposesMatrices(const Instruction* x) {
  if (!x->Is(Opcode::kTranspose)) return false;
  Dims swapped = Iota(x->rank());
  std::swap(swapped[x->rank() - 2], swapped.back());
  return x->Get(attr::kDimensions) == swapped;
}

// JAX's solves are LAPACK's, which read by columns, and to transpose a triangle takes several times
// as long as to solve for a vector. A computed triangle is left alone: its transpose may yet cancel
// with that of a factorization.
Instruction* SolveOperand(RuleBuilder& b, Instruction* inst) {
  if (!inst->Is(Opcode::kTriangularSolve) && !IsCustomCall(*inst, CustomCallKind::kLapack))
    return nullptr;
  const LapackCall call = AsLapackCall(*inst);
  if (call.routine != LapackRoutine::kTrsm || !call.is_transposed || inst->shape().is_tuple() ||
      !TransposesMatrices(inst->operand(0))) {
    return nullptr;
  }
  Instruction* triangle = inst->operand(0)->operand(0);
  if (!triangle->Is(Opcode::kParameter) && !triangle->Is(Opcode::kGetTupleElement)) return nullptr;
  auto solve = [&](Instruction* sides, bool left, Transposition op) {
    return b.Op(Opcode::kTriangularSolve, {triangle, sides},
                {attr::kLeftSide(left), attr::kLower(call.uplo == 'L'),
                 attr::kUnitDiagonal(call.diag == 'U'), attr::kTransposeA(op)});
  };
  using enum Transposition;
  const Transposition op = call.trans == 'N' ? kNone : call.trans == 'T' ? kTranspose : kAdjoint;
  const bool left = call.side == 'L';
  Instruction* sides = inst->operand(1);
  // The whole equation is transposed, where that costs nothing.
  if (TransposesMatrices(sides) || (left ? call.n : call.m) == 1) {
    const Dims& swap = inst->operand(0)->Get(attr::kDimensions);
    return b.Transpose(solve(b.Transpose(sides, swap), left, op), swap);
  }
  if (op == kAdjoint && IsComplex(call.type)) return nullptr;
  return solve(sides, !left, op == kNone ? kTranspose : kNone);
}

// When each operand is a splat or is transposed in the same way.
Instruction* ElementwiseBeforeTranspose(RuleBuilder& b, Instruction* inst) {
  auto vanishes = [](const Instruction* x) {  // Once algsimp has seen it.
    return x->Is(Opcode::kTranspose) &&
           (x->operand(0)->Is(Opcode::kBroadcast) || x->operand(0)->Is(Opcode::kIota));
  };
  if (std::ranges::any_of(inst->operands(), vanishes)) return nullptr;
  const Instruction* model = nullptr;
  for (const Instruction* operand : inst->operands()) {
    if (operand->Is(Opcode::kBroadcast) && operand->operand(0)->rank() == 0) continue;
    if (!operand->Is(Opcode::kTranspose) || !b.HasOneUse(operand)) return nullptr;
    if (model != nullptr && !SameOperation(*model, *operand)) return nullptr;
    model = operand;
  }
  if (model == nullptr || !IsPlainElementwise(inst)) return nullptr;
  const Dims& sizes = model->operand(0)->dims();
  Operands operands;
  for (const Instruction* operand : inst->operands()) {
    Instruction* x = operand->operand(0);
    operands.push_back(operand->Is(Opcode::kTranspose) ? x : b.Broadcast(x, sizes));
  }
  return b.Transpose(b.Resized(*inst, sizes, operands), model->Get(attr::kDimensions));
}

}  // namespace

Rules TransposeRules() {
  return {
      Rule("dot-operand", Opcode::kDot, DotOperand),
      Rule("dot-result", Opcode::kTranspose, DotResult),
      Rule("convolution-operand", Opcode::kConvolution, ConvolutionOperand),
      Rule("convolution-result", Opcode::kTranspose, ConvolutionResult),
      Rule("solve-operand", Opcode::kTriangularSolve, SolveOperand),
      Rule("trsm-operand", Opcode::kCustomCall, SolveOperand),
      Rule("elementwise-before-transpose", kElementwise, ElementwiseBeforeTranspose),
  };
}

absl::StatusOr<bool> FoldTransposes(Module& module) {
  static const auto* const rules = new RuleSet({TransposeRules()});
  return rules->Apply(module);
}

}  // namespace hlocc
