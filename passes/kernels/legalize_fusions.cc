// A module may come with fusions, from XLA or from an earlier run of hlocc. The optimizer takes
// them all apart, drops their plans, and makes its own. The back end keeps each that an emitter can
// run as one kernel.

#include <algorithm>

#include "lib/ir/rewrite.h"
#include "passes/kernels/kernel_passes.h"
#include "passes/kernels/plan_kernels.h"
#include "passes/planning/attention_form.h"
#include "passes/planning/kernel_kind.h"
#include "passes/planning/tiling.h"

namespace hlocc {
namespace {

// The code of a fusion can grow exponentially in its length, as in a chain of stencils, and the
// work on an index with the cube of its divisions. Both limits are well above what `fusion` makes.
constexpr TraceLimits kLimits = {.size = 100 * kMaxFusionSize, .divisions = 12};

bool IsLoopMember(const Instruction& inst) {
  if (inst.Is(Opcode::kConstant)) return inst.shape().is_scalar();
  if (inst.Is(Opcode::kGetTupleElement)) return IsFold(*inst.operand(0));
  return HasIndexMap(inst);
}

bool IsLegal(const Instruction& fusion);

bool HasLegalMembers(const Kernel& tile_fusion) {
  for (const Instruction* inst : tile_fusion.body()) {
    if (inst->Is(Opcode::kConstant) && inst->shape().is_scalar()) continue;
    if (!IsKernel(*Producer(inst))) return false;
    // A fusion reads its operands from memory, and a constant in here has none.
    auto is_constant = [](const Instruction* operand) { return operand->Is(Opcode::kConstant); };
    if (inst->Is(Opcode::kFusion) &&
        (IsTileFusion(*inst) || IsAttention(*inst) || !IsLegal(*inst) ||
         std::ranges::any_of(inst->operands(), is_constant))) {
      return false;
    }
  }
  // Each output must be a different array that a member writes.
  absl::flat_hash_set<Leaf> written;
  for (const Element& output : tile_fusion.OutputsAt({})) {
    const Leaf leaf = LeafOf(output.inst, output.leaf);
    if (!IsKernel(*leaf.first) || !written.insert(leaf).second) return false;
  }
  // An update works in the memory of one.
  return std::ranges::all_of(TileMembers(tile_fusion.instruction()), [&](const Instruction* inst) {
    return UpdatedOperand(*inst) == nullptr || written.contains(LeafOf(inst));
  });
}

bool IsLegal(const Instruction& fusion) {
  auto is_array = [](const Instruction* inst) { return inst->shape().is_array(); };
  if (!std::ranges::all_of(fusion.operands(), is_array)) return false;
  const Instruction* root = fusion.Get(attr::kCalls)->root();
  if (root->Is(Opcode::kTuple) &&
      (root->operands().empty() || !std::ranges::all_of(root->operands(), is_array))) {
    return false;
  }
  if (fusion.shape().leaf_count() == 0) return false;
  const Kernel kernel(fusion);
  if (IsTileFusion(fusion)) return HasLegalMembers(kernel) && Tiling::Of(fusion);
  if (std::ssize(kernel.body()) > 4 * kMaxFusionSize) return false;
  const bool root_has_emitter = root->Is(Opcode::kScatter) || root->Is(Opcode::kSelectAndScatter);
  for (const Instruction* member : kernel.body()) {
    if (!IsLoopMember(*member) && !(member == root && root_has_emitter)) return false;
  }
  IndexContext context;
  std::vector<Element> elements;
  if (root_has_emitter) {
    for (int64_t i = 0; i < root->operand_count(); ++i) {
      const Instruction* operand = root->operand(i);
      if (i < OverwrittenOperands(*root) && kernel.InputNumber(operand) < 0) return false;
      elements.push_back({operand, context.Variables(operand->dims())});
    }
  } else if (IsAttention(fusion)) {
    elements = kernel.OutputsAt({});
    for (Element& output : elements) output.index = context.Variables(output.inst->dims());
  } else {
    elements = kernel.OutputsAt(context.Variables(ResultDims(kernel.root())));
    for (const Element& output : elements) {
      if (ResultDims(*output.inst) != ResultDims(kernel.root())) return false;
    }
    if (Product(ResultDims(kernel.root())) == 0) return true;
  }
  return TraceFits(context, kernel, elements, kLimits);
}

absl::StatusOr<bool> TakeApart(Module& module, bool keep_legal) {
  auto inline_body = [&](Builder& b, Instruction* inst) -> absl::StatusOr<Instruction*> {
    if (!inst->Is(Opcode::kFusion) || (keep_legal && IsLegal(*inst))) return nullptr;
    HLOCC_RETURN_IF_ERROR(RefuseIfBound(
        *inst, IsTileFusion(*inst) ? "its kernels cannot run on the tiles that 'tile' and their "
                                     "'tiled_dims' describe"
                                   : "it cannot run as one kernel"));
    return b.Inline(*inst->Get(attr::kCalls), inst->operands());
  };
  // What comes out of a fusion may be another.
  for (bool changed = false;; changed = true) {
    // Before lowering, an asynchronous computation or a scan's step is not yet sequential.
    HLOCC_ASSIGN_OR_RETURN(const bool again, keep_legal ? RewriteSequential(module, inline_body)
                                                        : Rewrite(module, inline_body));
    if (!again) return changed;
    module.RemoveUnusedComputations();
  }
}

}  // namespace

absl::StatusOr<bool> Defuse(Module& module) {
  bool had_plans = !std::exchange(module.header.planned_for, "").empty();
  for (Computation* computation : module.Computations()) {
    for (Instruction* inst : computation->instructions()) {
      if (inst->Has(attr::kPlan)) had_plans |= SetPlan(*inst, {});
    }
  }
  HLOCC_ASSIGN_OR_RETURN(const bool changed, TakeApart(module, /*keep_legal=*/false));
  return changed || had_plans;
}

absl::StatusOr<bool> LegalizeFusions(Module& module) {
  return TakeApart(module, /*keep_legal=*/true);
}

}  // namespace hlocc
