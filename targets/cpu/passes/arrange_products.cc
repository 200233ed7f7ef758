// A dot reads its operands wherever they lie, and two ways of lying leave it no vectors. Those
// operands are transposed first, which fusion leaves alone:
//
// - Beside a large matrix whose rows are summed, a small one has its few columns innermost, as in
//   f32[16384,512] x f32[512,4]. Both should run along the depth.
// - A batch of matrix products has its batch innermost, so that each matrix is spread over all of
//   the array.

#include "passes/planning/kernel_kind.h"
#include "passes/simplify/queries.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

int64_t InnermostDim(const Instruction& x) {
  const Dims dims = NonUnitDims(x.dims());
  return dims.empty() ? -1 : dims.back();
}

bool PutBatchesFirst(Builder& b, Instruction* dot) {
  bool changed = false;
  for (int side : {0, 1}) {
    const Instruction& x = *dot->operand(side);
    const Dims batch = dot->Get(kDotSides[side].batch);
    if (!Contains(batch, InnermostDim(x))) continue;
    TransposeDotOperand(b, dot, side, Concat(batch, OtherDims(x.rank(), batch)));
    changed = true;
  }
  return changed;
}

bool PutDepthLast(Builder& b, Instruction* dot) {
  auto elements = [&](int side) { return dot->operand(side)->shape().element_count(); };
  const int large = elements(0) >= elements(1) ? 0 : 1;
  const int small = 1 - large;
  const int64_t k =
      IndexOf(dot->Get(kDotSides[large].contracting), InnermostDim(*dot->operand(large)));
  if (k < 0 || elements(large) / t::kUsesToTranspose < elements(small)) return false;
  const Instruction& x = *dot->operand(small);
  const int64_t depth = dot->Get(kDotSides[small].contracting)[k];
  const int64_t inner = InnermostDim(x);
  if (inner == depth || x.dims()[inner] > kMaxJammedDimension ||
      x.dims()[depth] <= kMaxUnrolledFold)
    return false;
  TransposeDotOperand(b, dot, small, Concat(OtherDims(x.rank(), {depth}), {depth}));
  return true;
}

}  // namespace

absl::StatusOr<bool> ArrangeProducts(Module& module) {
  return RewriteSequential(module, [](Builder& b, Instruction* inst) -> Instruction* {
    if (!inst->Is(Opcode::kDot) || inst->shape().element_count() == 0) return nullptr;
    return (IsMatrixProduct(*inst) ? PutBatchesFirst : PutDepthLast)(b, inst) ? inst : nullptr;
  });
}

}  // namespace hlocc
