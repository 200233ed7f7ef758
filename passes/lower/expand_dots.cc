// ragged-dot and scaled-dot as plain dots.
//
// A ragged dot becomes a loop with one full-size dot for each group. What lies outside the group is
// removed by select and never by multiplying with zero, so that an infinity stays in its own group.
#include "lib/ir/op_forms.h"
#include "lib/ir/product_precision.h"
#include "passes/common/expansion.h"
#include "passes/lower/lowering.h"

namespace hlocc {
namespace {

// Each element of the scale covers an equal block of the operand.
Expr Scaled(Expr x, Expr scale, ElementType type) {
  if (x->shape().element_count() == 0) return x.As(type);
  scale = scale.As(type);
  if (scale->shape().element_count() == 1) scale = scale.Reshape({});
  for (int64_t d = 0; d < scale->rank(); ++d) {
    Dims sizes = scale->dims();
    if (sizes[d] == x->dims()[d]) continue;
    Dims blocks = sizes;
    blocks.insert(blocks.begin() + d + 1, x->dims()[d] / sizes[d]);
    sizes[d] = x->dims()[d];
    scale = scale.Broadcast(blocks, OtherDims(std::ssize(blocks), {d + 1})).Reshape(sizes);
  }
  return x.As(type) * scale;
}

Instruction* ExpandScaledDot(Builder& b, const Instruction& inst) {
  const Exprs in = OperandsOf(b, inst);
  const ElementType type = inst.type() == ElementType::kF64 ? inst.type() : ElementType::kF32;
  Instruction* dot =
      b.Op(Opcode::kDot, inst.shape(), {Scaled(in[0], in[2], type), Scaled(in[1], in[3], type)},
           inst.attributes());
  const DotAlgorithmInfo* algorithm = AlgorithmOf(inst);
  if (algorithm != nullptr && algorithm->takes_only_f8) {  // Scaled, they are f8 no more.
    dot->Set(attr::kDotAlgorithm(algorithm->name_for_parts));
  }
  return dot;
}

Instruction* ExpandRaggedDot(Builder& outer, const Instruction& inst) {
  const RaggedDotForm form(inst);
  const Exprs in = OperandsOf(outer, inst);
  if (form.mode == RaggedDotForm::kBatch) {
    return outer.Op(Opcode::kDot, inst.shape(), {in[0], in[1]}, form.dot_attributes);
  }
  const int64_t group_dim = in[2]->rank() - 1;
  const int64_t length = in[0]->dims()[form.ragged_dim];
  auto add_group = [&](Builder& b, Expr group, const Exprs& x, Exprs& state) {
    const Expr begin = state[1];
    const Expr end =
        begin +
        x[2].At(group, group_dim).Max(IndexConstant(b, 0)).Min(IndexConstant(b, length) - begin);
    auto in_group = [&](const Dims& sizes, int64_t ragged_dim, const Dims& size_dims) {
      const Expr i = IndexIota(b, sizes, ragged_dim);
      return (i >= begin.Broadcast(sizes, size_dims)) & (i < end.Broadcast(sizes, size_dims));
    };
    if (form.mode == RaggedDotForm::kRows) {
      const Expr weights = x[1].At(group, inst.Get(attr::kRhsGroupDims)[0]);
      Instruction* all_rows =
          b.Op(Opcode::kDot, inst.shape(), {x[0], weights}, form.dot_attributes);
      state[0] = in_group(inst.dims(), form.other_ragged_dim, form.other_size_dims)
                     .Select(all_rows, state[0]);
    } else {
      const Expr lhs =
          in_group(x[0]->dims(), form.ragged_dim, form.size_dims).Select(x[0], x[0].Int(0));
      const Expr rhs = in_group(x[1]->dims(), form.other_ragged_dim, form.other_size_dims)
                           .Select(x[1], x[1].Int(0));
      const Shape product(inst.type(), Dims(inst.dims().begin() + 1, inst.dims().end()));
      state[0] =
          state[0].WithSlice(group, b.Op(Opcode::kDot, product, {lhs, rhs}, form.dot_attributes));
    }
    state[1] = end;
  };
  const Exprs state = {{outer, Zeros(outer, inst.shape())},
                       IndexConstant(outer, 0).Broadcast(Pick(in[0]->dims(), form.size_dims))};
  return ForLoop(outer, in[2]->dims().back(), {in[0], in[1], AsIndex(in[2])}, state, add_group)[0];
}

}  // namespace

absl::StatusOr<bool> ExpandDots(Module& module) {
  return ExpandIf(
      module,
      [](const Instruction& inst) {
        return inst.Is(Opcode::kRaggedDot) || inst.Is(Opcode::kScaledDot);
      },
      [](Builder& b, Instruction* inst) {
        return inst->Is(Opcode::kRaggedDot) ? ExpandRaggedDot(b, *inst) : ExpandScaledDot(b, *inst);
      });
}

}  // namespace hlocc
