// An instruction for narrow integers takes a group of steps of the depth at once. Weights are laid
// out as it reads them, with each group innermost, so that nothing is left to pack:
//
//   dot(s8[M,K] x, s8[K,N] w)  ->  dot(s8[M,K/4,4] x, s8[K/4,N,4] w)
//
// The transpose is folded into a small constant, and cancels with a view of strips. In this form a
// dot is a matrix product, however few rows it has. Where two groups of four bits share their
// words, the depth is [K/8,2,4].

#include "passes/common/parts.h"
#include "passes/planning/kernel_kind.h"
#include "passes/simplify/queries.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/planning/multiplier.h"

namespace hlocc {
namespace {

// If it is a view of strips, or constant folding will give its value, the groups that share their
// words. Otherwise 0.
int64_t GroupsTogether(const Instruction* x) {
  while (IsView(*x) || x->Is(Opcode::kTranspose) || x->Is(Opcode::kSlice) ||
         x->Is(Opcode::kDynamicSlice))
    x = x->operand(0);
  if (IsKnownConstant(x)) return 1;
  // As `pack-weights` takes words apart. Those of whole groups have a fourth dimension.
  const Instruction* words = x;
  for (Opcode opcode :
       {Opcode::kConvert, Opcode::kShiftRightArithmetic, Opcode::kBroadcast, Opcode::kOptBarrier}) {
    if (!words->Is(opcode)) return 0;
    words = words->operand(0);
  }
  return IsKnownConstant(words) && words->rank() == 4
             ? BitWidth(words->type()) / BitWidth(x->type())
             : 0;
}

// Cuts the last dimension of the depth into parts of so many steps.
void CutDepth(Builder& b, Instruction* dot, int64_t steps) {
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
}

Instruction* Interleave(Builder& b, Instruction* dot, const CpuFeatures& features) {
  const int64_t steps = dot->Is(Opcode::kDot) ? InterleavedSteps(*dot, features) : 1;
  if (steps == 1) return nullptr;
  const int64_t run = steps * GroupsTogether(dot->operand(1));
  if (run > steps && FoldSizes(*dot).back() % run == 0) CutDepth(b, dot, run);
  CutDepth(b, dot, steps);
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
  if (!IsInteger(dot.type()) || GroupsTogether(dot.operand(1)) == 0 ||
      !(IsMatrixProduct(dot) || HasLargeColumns(dot)))
    return 1;
  return StepsInGroup(dot, features);
}

absl::StatusOr<bool> InterleaveWeights(Module& module, const CpuFeatures& features) {
  return RewriteSequential(
      module, [&](Builder& b, Instruction* inst) { return Interleave(b, inst, features); });
}

}  // namespace hlocc
