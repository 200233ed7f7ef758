// An instruction for narrow integers takes a group of steps of the depth at once. Weights are laid
// out as it reads them, with each group innermost, so that nothing is left to pack:
//
//   dot(s8[M,K] x, s8[K,N] w)  ->  dot(s8[M,K/4,4] x, s8[K/4,N,4] w)
//
// The transpose is folded into a small constant, and cancels with a view of strips. In this form a
// dot is a matrix product, however few rows it has.

#include "passes/common/parts.h"
#include "passes/planning/kernel_kind.h"
#include "passes/simplify/queries.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/planning/multiplier.h"

namespace hlocc {
namespace {

// Whether it is a view of strips, or constant folding will give its value.
bool IsLaidOutAhead(const Instruction* x) {
  while (IsView(*x) || x->Is(Opcode::kTranspose) || x->Is(Opcode::kSlice) ||
         x->Is(Opcode::kDynamicSlice))
    x = x->operand(0);
  return IsKnownConstant(x);
}

Instruction* Interleave(Builder& b, Instruction* dot, const CpuFeatures& features) {
  const int64_t steps = dot->Is(Opcode::kDot) ? InterleavedSteps(*dot, features) : 1;
  if (steps == 1) return nullptr;
  const Parts groups{FoldSizes(*dot).back() / steps, steps};
  for (int side : {0, 1}) {
    const Dims summed = dot->Get(kDotSides[side].contracting);
    const int64_t dim = summed.back();
    dot->mutable_operands()[side] = groups.Cut(b, dot->operand(side), dim);
    Dims cut = AfterCut(summed, dim);
    cut.insert(cut.end() - 1, dim);
    dot->Set(kDotSides[side].contracting(cut));
    SetDims(dot, kDotSides[side].batch, AfterCut(dot->Get(kDotSides[side].batch), dim));
  }
  Dims order = Concat(dot->Get(attr::kRhsBatchDims), dot->Get(attr::kRhsContractingDims));
  const Dims columns = OtherDims(dot->operand(1)->rank(), order);
  order.insert(order.end() - 1, columns.begin(), columns.end());
  TransposeDotOperand(b, dot, 1, order);
  return dot;
}

}  // namespace

bool HasLargeColumns(const Instruction& inst) {
  return inst.Is(Opcode::kDot) && inst.shape().element_count() > 0 &&
         AreLargeMatrices(kMaxJammedDimension + 1,
                          Product(Pick(inst.dims(), DimsOfProduct(inst).columns)),
                          Product(FoldSizes(inst)));
}

int64_t InterleavedSteps(const Instruction& dot, const CpuFeatures& features) {
  if (!IsInteger(dot.type()) || !IsLaidOutAhead(dot.operand(1)) ||
      !(IsMatrixProduct(dot) || HasLargeColumns(dot)))
    return 1;
  return StepsInGroup(dot, features);
}

absl::StatusOr<bool> InterleaveWeights(Module& module, const CpuFeatures& features) {
  return RewriteSequential(
      module, [&](Builder& b, Instruction* inst) { return Interleave(b, inst, features); });
}

}  // namespace hlocc
