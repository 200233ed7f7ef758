// A bias and a batch normalization are four operations on each result of a convolution, which is
// much beside the few multiply-adds of a depthwise or narrow one. Any series of sums and products
// with a value for each channel is one multiply-add:
//
//   ((y + bias) - mean) * scale + shift  ->  y * scale + ((bias - mean) * scale + shift)
//
// That rounds differently, so it needs --fp=fast. The weights stay as they are: scaling them would
// save no instruction.

#include <absl/container/flat_hash_map.h>

#include "lib/ir/expr.h"
#include "passes/simplify/queries.h"
#include "targets/cpu/passes/convolution_passes.h"

namespace hlocc {
namespace {

// conv * scale + offset, either of which may be missing, after so many operations.
struct Affine {
  Instruction* conv;
  Instruction* scale = nullptr;
  Instruction* offset = nullptr;
  int operations = 0;

  int64_t dim() const { return conv->Get(attr::kDimLabels).output_feature; }
};

// The values that `x` repeats for each channel, or null.
Instruction* ByChannel(Builder& b, Instruction* x, int64_t dim) {
  if (!x->Is(Opcode::kBroadcast)) return nullptr;
  const int64_t channels = x->dims()[dim];
  Instruction* values = x->operand(0);
  if (values->rank() == 0) return b.Broadcast(values, {channels});
  const int64_t own = IndexOf(x->Get(attr::kDimensions), dim);
  const bool fits =
      own >= 0 && values->dims()[own] == channels && values->shape().element_count() == channels;
  return fits ? b.Reshape(values, {channels}) : nullptr;
}

Affine Then(Builder& b, Affine before, Opcode opcode, Instruction* values) {
  auto apply = [&](Instruction* x) { return x == nullptr ? nullptr : b.Op(opcode, {x, values}); };
  before.offset = apply(before.offset);
  if (opcode == Opcode::kMultiply) {
    before.scale = before.scale != nullptr ? apply(before.scale) : values;
  } else if (before.offset == nullptr) {
    before.offset = opcode == Opcode::kAdd ? values : b.Op(Opcode::kNegate, {values});
  }
  ++before.operations;
  return before;
}

absl::StatusOr<bool> Fold(Computation& computation) {
  const std::vector<int32_t> uses = CountUses(computation);
  auto next_uses = uses.begin();
  absl::flat_hash_map<const Instruction*, Affine> open;  // Those with one use.
  return Rewrite(computation, [&](Builder& b, Instruction* inst) -> Instruction* {
    const bool has_one_use = *next_uses++ == 1;
    if (inst->Is(Opcode::kConvolution) && has_one_use && IsFloat(inst->type()) &&
        !IsNarrowFloat(inst->type())) {
      open.emplace(inst, Affine{inst});
    }
    if (!inst->Is(Opcode::kAdd) && !inst->Is(Opcode::kSubtract) && !inst->Is(Opcode::kMultiply))
      return nullptr;
    const int side = !inst->Is(Opcode::kSubtract) && open.contains(inst->operand(1)) ? 1 : 0;
    const auto before = open.find(inst->operand(side));
    if (before == open.end()) return nullptr;
    Instruction* values = ByChannel(b, inst->operand(1 - side), before->second.dim());
    if (values == nullptr) return nullptr;
    const Affine all = Then(b, before->second, inst->opcode(), values);
    Expr y(b, all.conv);
    auto spread = [&](Instruction* x) { return Expr(b, x).Broadcast(inst->dims(), {all.dim()}); };
    if (all.operations > 1 && all.scale != nullptr) y = y * spread(all.scale);
    if (all.operations > 1 && all.offset != nullptr) y = y + spread(all.offset);
    Instruction* result = all.operations > 1 ? y : nullptr;
    if (has_one_use) open.emplace(result != nullptr ? result : inst, all);
    return result;
  });
}

}  // namespace

absl::StatusOr<bool> FoldNormalization(Module& module, const CompileOptions& options) {
  if (options.fp != FpMode::kFast) return false;
  bool changed = false;
  for (Computation* computation : SequentialComputations(module)) {
    HLOCC_ASSIGN_OR_RETURN(const bool folded, Fold(*computation));
    changed |= folded;
  }
  return RemoveDeadCode(module) || changed;
}

}  // namespace hlocc
