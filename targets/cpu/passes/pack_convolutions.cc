// A convolution reads its kernel in panels of a few output features, and would copy each of them
// together on every call. A constant kernel is laid out in those panels once, and the convolution
// gets a view that puts them back:
//
//   f32[3,3,I,O] w  ->  reshape(transpose(f32[O/P,3,3,I,P] panels))
//
// Fusion makes the view part of the convolution, whose planner sees from the strides that nothing
// is left to pack. A barrier keeps constant folding from taking the view too.
//
// Weights keep their type, and quantized ones are scaled as the convolution reads them. Where one
// instruction multiplies several narrow integers, those of each output feature are neighbours in
// the panel.

#include "lib/analysis/reducer.h"
#include "passes/common/parts.h"
#include "passes/planning/kernel_kind.h"
#include "passes/simplify/queries.h"
#include "targets/cpu/passes/convolution_passes.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/passes/moved_constants.h"
#include "targets/cpu/planning/convolution_tuning.h"
#include "targets/cpu/planning/multiplier.h"

namespace hlocc {
namespace {

bool IsRearrangement(const Instruction& inst) {
  return inst.Is(Opcode::kReshape) || inst.Is(Opcode::kTranspose);
}

// Whether a kernel is a short formula of constants that are no wider than `bytes`, and of a value
// for each output feature or for all.
bool IsMadeOfWeights(const Instruction& x, int64_t outputs, int64_t bytes, int depth = 8) {
  if (IsKnownConstant(&x)) return ByteWidth(x.type()) <= bytes;
  if (depth == 0 || !(IsRearrangement(x) || IsPlainElementwise(&x))) return false;
  if (!IsRearrangement(x) && !x.Is(Opcode::kConvert))
    bytes = std::min<int64_t>(bytes, ByteWidth(x.type()) / 2);
  const auto weights = std::ranges::count_if(x.operands(), [&](const Instruction* operand) {
    return IsMadeOfWeights(*operand, outputs, bytes, depth - 1);
  });
  const auto factors = std::ranges::count_if(x.operands(), [&](const Instruction* operand) {
    return operand->Is(Opcode::kBroadcast) &&
           operand->operand(0)->shape().element_count() <= outputs;
  });
  return weights == 1 && weights + factors == x.operand_count();
}

// The input features that one instruction multiplies, if they can be taken in such groups. Else 1.
int64_t GroupOfSteps(const Instruction& conv, const CpuFeatures& features) {
  const bool fits = conv.Get(attr::kDimLabels).input_feature == conv.rank() - 1 &&
                    conv.Get(attr::kBatchGroupCount) <= 1;
  return fits ? StepsInGroup(conv, features) : 1;
}

// The same convolution with `steps` input features, and a further window over their groups.
Instruction* WithGroupsInWindow(Builder& b, const Instruction& conv, int64_t steps) {
  ConvLabels l = conv.Get(attr::kDimLabels);
  const Parts groups{FoldSizes(conv).back() / steps, steps};
  const int64_t dim = l.kernel_input_feature;
  std::vector<WindowDim> window = conv.Get(attr::kWindow);
  Instruction* input = conv.operand(0);
  const int64_t count = DimsOfProduct(conv).groups;
  if (count > 1) {
    // The last dimension keeps `steps` features of each of those. That is only a view, so padding
    // comes first.
    input = PadForWindow(b, input, l, window, b.Constant(Literal(Shape(input->type()))));
    input = Parts{count, groups.count * steps}.Cut(b, input, l.input_feature);
    input =
        b.Transpose(groups.Cut(b, input, conv.rank()),
                    Concat(Iota(l.input_feature), {conv.rank(), l.input_feature, conv.rank() + 1}));
  }
  input = b.Reshape(
      input, Concat(Pick(input->dims(), Iota(l.input_feature)), {groups.count, count * steps}));
  Instruction* kernel = groups.Cut(b, conv.operand(1), dim);
  Instruction* result = b.Clone(conv, {input, kernel});
  l.input_spatial.push_back(l.input_feature++);
  l.kernel_spatial = Concat(AfterCut(l.kernel_spatial, dim), {l.kernel_input_feature++});
  l.kernel_output_feature = AfterCut({l.kernel_output_feature}, dim)[0];
  l.output_spatial.push_back(conv.rank());
  window.push_back({.size = groups.count});
  result->Set(attr::kDimLabels(l));
  result->Set(attr::kWindow(window));
  result->set_shape(Shape(conv.type(), Concat(conv.dims(), {1})));
  return result;
}

// A kernel's panels, whose dimensions come in `order` once `dim` is cut.
struct Panels {
  int64_t dim;
  int64_t width;
  Dims order;

  // The formula `x` after `moves`, of which the last comes first, with its constant in panels.
  Instruction* Rebuild(Builder& b, Instruction* x, std::vector<const Instruction*> moves) const {
    for (; IsRearrangement(*x); x = x->operand(0)) moves.push_back(x);
    if (x->Is(Opcode::kBroadcast)) return Moved(b, x, moves);
    if (IsKnownConstant(x)) return View(b, Moved(b, x, moves));
    Operands operands = x->operands();
    for (Instruction*& operand : operands) operand = Rebuild(b, operand, moves);
    Instruction* result = b.Clone(*x, operands);
    result->set_shape(Shape(x->type(), operands[0]->dims()));
    return result;
  }

  Instruction* View(Builder& b, Instruction* kernel) const {
    Instruction* cut = Folded(b, Parts{kernel->dims()[dim] / width, width}.Cut(b, kernel, dim));
    Instruction* packed = b.Op(Opcode::kOptBarrier, {Folded(b, b.Transpose(cut, order))});
    return b.Reshape(b.Transpose(packed, InversePermutation(order)), kernel->dims());
  }
};

Instruction* Pack(Builder& b, Instruction* inst, const CpuFeatures& features) {
  if (!inst->Is(Opcode::kConvolution) || !IsMatrixProduct(*inst)) return nullptr;
  const ProductDims dims = DimsOfProduct(*inst);
  const int64_t outputs = inst->dims()[dims.columns[0]];
  const int64_t panel = DividingPanel(outputs / dims.groups, AccumulatorType(*inst), features);
  if (panel == 0 || !IsMadeOfWeights(*inst->operand(1), outputs, INT64_MAX)) return nullptr;

  const int64_t steps = GroupOfSteps(*inst, features);
  Instruction* conv = steps > 1 ? WithGroupsInWindow(b, *inst, steps) : inst;
  const ConvLabels& labels = conv->Get(attr::kDimLabels);
  const int64_t dim = labels.kernel_output_feature;
  const Dims depth = AfterCut(Concat(labels.kernel_spatial, {labels.kernel_input_feature}), dim);
  Dims order = Concat(Concat({dim}, depth), {dim + 1});
  if (steps > 1) std::swap(order.back(), order.end()[-2]);
  if (steps == 1 && panel == outputs && std::is_sorted(order.begin() + 1, order.end()) &&
      IsKnownConstant(conv->operand(1)))
    return nullptr;
  Instruction* kernel = Panels{dim, panel, order}.Rebuild(b, conv->operand(1), {});
  return b.Reshape(b.Clone(*conv, {conv->operand(0), kernel}), inst->dims());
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
  auto pack = [&](Builder& b, Instruction* inst) { return Pack(b, inst, features); };
  HLOCC_ASSIGN_OR_RETURN(const bool changed, RewriteSequential(module, pack));
  if (changed) RemoveDeadCode(module);
  return changed;
}

}  // namespace hlocc
