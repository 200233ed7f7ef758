// A convolution reads its kernel in panels of a few output features, and would copy each of them
// together on every call. A constant kernel is laid out in those panels once, and the convolution
// gets a view that puts them back:
//
//   f32[3,3,I,O] w  ->  reshape(transpose(f32[O/P,3,3,I,P] panels))
//
// Fusion makes the view part of the convolution, whose planner sees from the strides that nothing
// is left to pack. A barrier keeps constant folding from taking the view too.

#include "lib/analysis/reducer.h"
#include "passes/common/parts.h"
#include "passes/planning/kernel_kind.h"
#include "passes/simplify/queries.h"
#include "targets/cpu/passes/convolution_passes.h"
#include "targets/cpu/planning/convolution_tuning.h"

namespace hlocc {
namespace {

Instruction* Pack(Builder& b, Instruction* conv, const CpuFeatures& features) {
  if (!conv->Is(Opcode::kConvolution) || !IsMatrixProduct(*conv)) return nullptr;
  Instruction* kernel = conv->operand(1);
  const ConvLabels& labels = conv->Get(attr::kDimLabels);
  const int64_t dim = labels.kernel_output_feature;
  const int64_t outputs = kernel->dims()[dim];
  const int64_t panel =
      DividingPanel(outputs / DimsOfProduct(*conv).groups, AccumulatorType(*conv), features);
  const Dims depth = Concat(labels.kernel_spatial, {labels.kernel_input_feature});
  if (!IsKnownConstant(kernel) || panel == 0) return nullptr;
  if (panel == outputs && std::ranges::is_sorted(Concat(depth, {dim}))) return nullptr;

  const Dims order = Concat(Concat({dim}, AfterCut(depth, dim)), {dim + 1});
  Instruction* panels = b.Transpose(Parts{outputs / panel, panel}.Cut(b, kernel, dim), order);
  panels = b.Op(Opcode::kOptBarrier, {panels});
  conv->mutable_operands()[1] =
      b.Reshape(b.Transpose(panels, InversePermutation(order)), kernel->dims());
  return conv;
}

}  // namespace

int64_t DividingPanel(int64_t columns, ElementType type, const CpuFeatures& features) {
  if (!features.has_vectors || features.wants_small_code) return 0;
  const int64_t lanes = features.Lanes(ByteWidth(type));
  const int64_t usual = features.vector_registers / cpu_tuning::kRegistersForPanelVector;
  for (int64_t vectors : {usual, int64_t{3}, int64_t{2}, int64_t{1}}) {
    if (columns % (vectors * lanes) == 0) return vectors * lanes;
  }
  return 0;
}

absl::StatusOr<bool> PackConvolutions(Module& module, const CpuFeatures& features) {
  return RewriteSequential(module,
                           [&](Builder& b, Instruction* inst) { return Pack(b, inst, features); });
}

}  // namespace hlocc
