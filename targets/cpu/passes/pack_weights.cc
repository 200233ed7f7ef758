// A product reads its right side in panels of a few columns, which in a row-major matrix are short
// pieces far apart. Where that matrix is a constant, or never changes in a loop, it is worth laying
// the panels out once:
//
//   dot(x, f32[K,N] w)  ->  reshape(dot(x, transpose(reshape(w, [K,N/P,P]), [N/P,K,P])))
//
// The transpose is an ordinary instruction, which constant folding or loop-invariant code motion
// then takes away, and the emitters see from the strides that nothing is left to pack.

#include "lib/analysis/reducer.h"
#include "passes/planning/kernel_kind.h"
#include "passes/simplify/control_flow.h"
#include "targets/cpu/passes/cpu_passes.h"

namespace hlocc {
namespace {

Instruction* Pack(Builder& b, Instruction* dot, const CpuFeatures& features) {
  Instruction* weights = dot->operand(1);
  const Dims& summed = dot->Get(attr::kRhsContractingDims);
  if (weights->rank() != 2 || summed.size() != 1 || !dot->Get(attr::kRhsBatchDims).empty() ||
      weights->shape().byte_size() <= features.l1_bytes || dot->shape().element_count() == 0) {
    return nullptr;
  }
  const int64_t column_dim = 1 - summed[0];
  const int64_t columns = weights->dims()[column_dim];
  const int64_t rows = dot->shape().element_count() / columns;
  if (summed[0] == 1 && !IsMatrixProduct(*dot)) return nullptr;  // Its rows stream as they are.
  // As wide as the register tile, which is wider where there are few rows.
  const int64_t lanes = features.vector_bytes / ByteWidth(AccumulatorType(*dot));
  int64_t panel = lanes * (rows == 1 ? 8 : rows == 2 ? 4 : features.vector_registers / 8);
  while (panel > lanes && columns % panel != 0) panel /= 2;
  if (panel < 2 || columns % panel != 0 || columns == panel) return nullptr;

  Dims sizes = weights->dims();
  sizes[column_dim] /= panel;
  sizes.insert(sizes.begin() + column_dim + 1, panel);
  Instruction* packed =
      b.Transpose(b.Reshape(weights, sizes), column_dim == 1 ? Dims{1, 0, 2} : Dims{0, 2, 1});
  Instruction* product = b.Clone(*dot, {dot->operand(0), packed});
  product->Set(attr::kRhsContractingDims({1}));
  Dims result = Concat(dot->dims(), {panel});
  result[dot->rank() - 1] /= panel;
  product->set_shape(Shape(dot->type(), result));
  return b.Reshape(product, dot->dims());
}

}  // namespace

absl::StatusOr<bool> PackWeights(Module& module, const CpuFeatures& features) {
  absl::flat_hash_set<const Instruction*> invariant;
  for (Computation* computation : SequentialComputations(module)) {
    for (Instruction* inst : computation->instructions()) {
      if (!inst->Is(Opcode::kWhile)) continue;
      const std::optional<FlatLoop> loop = FlatLoop::Of(inst);
      if (!loop) continue;
      for (const Instruction* state : loop->body().instructions()) {
        const int64_t element = ParameterElement(state);
        if (element >= 0 && loop->IsInvariant(element)) invariant.insert(state);
      }
    }
  }
  return RewriteSequential(module, [&](Builder& b, Instruction* inst) -> Instruction* {
    if (!inst->Is(Opcode::kDot)) return nullptr;
    const Instruction* weights = inst->operand(1);
    const bool is_fixed = weights->Is(Opcode::kConstant) || invariant.contains(weights);
    return is_fixed ? Pack(b, inst, features) : nullptr;
  });
}

}  // namespace hlocc
