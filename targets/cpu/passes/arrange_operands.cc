// An op reads its operands wherever they lie, and some ways of lying leave it no vectors. Those
// operands are transposed first, which fusion leaves alone:
//
// - Beside a large matrix whose rows are summed, a small one has its few columns innermost, as in
//   f32[16384,512] x f32[512,4]. Both should run along the depth. So it is for a convolution.
// - A batch of matrix products has its batch innermost, so that each matrix is spread over all of
//   the array.
// - The gradient of a pooling has its windows innermost. Its lanes need a dimension without any.
//
// Heads that are transposed, merged and then concatenated are concatenated first. Each address
// would otherwise divide a clamped index, in which no planner sees a stride.

#include "passes/common/parts.h"
#include "passes/planning/kernel_kind.h"
#include "passes/simplify/queries.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/planning/loop_kernels.h"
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

bool PutInputFeaturesLast(Builder& b, Instruction* conv) {
  ConvLabels labels = conv->Get(attr::kDimLabels);
  Instruction* kernel = conv->operand(1);
  const int64_t outputs = kernel->dims()[labels.kernel_output_feature];
  if (InnermostDim(*conv->operand(0)) != labels.input_feature || outputs > kMaxJammedDimension ||
      kernel->dims()[labels.kernel_input_feature] <= kMaxUnrolledFold ||
      InnermostDim(*kernel) == labels.kernel_input_feature ||
      conv->shape().element_count() / t::kUsesToTranspose < outputs) {
    return false;
  }
  const Dims order = Concat(OtherDims(kernel->rank(), {labels.kernel_input_feature}),
                            {labels.kernel_input_feature});
  conv->mutable_operands()[1] = b.Transpose(kernel, order);
  labels.kernel_input_feature = kernel->rank() - 1;
  labels.kernel_output_feature = IndexOf(order, labels.kernel_output_feature);
  labels.kernel_spatial = Pick(InversePermutation(order), labels.kernel_spatial);
  conv->Set(attr::kDimLabels(labels));
  return true;
}

Instruction* PutPlanesLast(Builder& b, const Instruction& pool) {
  const Dims windowed = WindowedDims(pool);
  const Dims planes = OtherDims(pool.rank(), windowed);
  if (planes.empty() || !Contains(windowed, InnermostDim(pool))) return nullptr;
  const int64_t last = std::ranges::max(planes, {}, [&](int64_t dim) { return pool.dims()[dim]; });
  if (pool.dims()[last] < t::kMinTransposedLanes) return nullptr;
  const Dims order = Concat(OtherDims(pool.rank(), {last}), {last});
  Instruction* result = b.Clone(pool, {b.Transpose(pool.operand(0), order),
                                       b.Transpose(pool.operand(1), order), pool.operand(2)});
  result->set_shape(Shape(pool.type(), Pick(pool.dims(), order)));
  std::vector<WindowDim> window;
  for (int64_t dim : order) window.push_back(pool.Get(attr::kWindow)[dim]);
  result->Set(attr::kWindow(std::move(window)));
  return b.Transpose(result, InversePermutation(order));
}

// The length of the innermost of the transposed dimensions that `x` merges into `dim`, or else 1.
int64_t MergedLength(const Instruction& x, int64_t dim) {
  if (!x.Is(Opcode::kReshape) || !x.operand(0)->Is(Opcode::kTranspose)) return 1;
  const int64_t inner = RowMajorStrides(x.dims())[dim];
  int64_t length = 1;
  for (int64_t stride : RowMajorStrides(x.operand(0)->dims())) {
    if (stride > inner && stride < inner * x.dims()[dim] && stride % inner == 0)
      length = stride / inner;
  }
  return length;
}

Instruction* JoinBeforeMerging(Builder& b, const Instruction& concatenate) {
  const int64_t dim = concatenate.Get(attr::kDimensions)[0];
  int64_t length = 1;
  for (const Instruction* x : concatenate.operands())
    length = std::max(length, MergedLength(*x, dim));
  auto divides = [&](const Instruction* x) { return x->dims()[dim] % length == 0; };
  if (length < t::kMinTransposedLanes || concatenate.rank() == Shape::kMaxRank ||
      !std::ranges::all_of(concatenate.operands(), divides))
    return nullptr;
  Operands pieces;
  for (Instruction* x : concatenate.operands())
    pieces.push_back(Parts{x->dims()[dim] / length, length}.Cut(b, x, dim));
  return b.Reshape(b.Concatenate(pieces, dim), concatenate.dims());
}

Instruction* Arrange(Builder& b, Instruction* inst) {
  if (!inst->shape().is_array() || inst->shape().element_count() == 0) return nullptr;
  if (inst->Is(Opcode::kSelectAndScatter)) return PutPlanesLast(b, *inst);
  if (inst->Is(Opcode::kConcatenate)) return JoinBeforeMerging(b, *inst);
  if (inst->Is(Opcode::kConvolution)) return PutInputFeaturesLast(b, inst) ? inst : nullptr;
  if (!inst->Is(Opcode::kDot)) return nullptr;
  return (IsMatrixProduct(*inst) ? PutBatchesFirst : PutDepthLast)(b, inst) ? inst : nullptr;
}

}  // namespace

absl::StatusOr<bool> ArrangeOperands(Module& module) { return RewriteSequential(module, Arrange); }

}  // namespace hlocc
