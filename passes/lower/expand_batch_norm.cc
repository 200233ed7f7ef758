// Batch normalization as reductions and elementwise ops, in at least f32. The variance is the mean
// squared distance from the mean, since E[x^2] - E[x]^2 cancels when the mean is large.
#include "passes/common/expansion.h"
#include "passes/lower/lowering.h"

namespace hlocc {
namespace {

using enum Opcode;

bool IsBatchNorm(const Instruction& inst) {
  return inst.Is(kBatchNormTraining) || inst.Is(kBatchNormInference) || inst.Is(kBatchNormGrad);
}

Instruction* Expand(Builder& b, Instruction* inst) {
  const ElementType type =
      inst->operand(0)->type() == ElementType::kF64 ? ElementType::kF64 : ElementType::kF32;
  Exprs in = OperandsOf(b, *inst);
  for (Expr& operand : in) operand = operand.As(type);
  const Expr x = in[0];
  const Expr scale = in[1];
  const int64_t feature = inst->Get(attr::kFeatureIndex);
  const Dims others = OtherDims(x->rank(), {feature});
  auto spread = [&](Expr per_feature) { return per_feature.Broadcast(x->dims(), {feature}); };
  auto sum = [&](Expr array) {
    return Expr(b, b.Op(kReduce, {array, array.Int(0)},
                        {attr::kDimensions(others), attr::kToApply(b.Reducer(kAdd, type))}));
  };
  auto per_element = [&](Expr total) { return total / Product(Pick(x->dims(), others)); };

  const bool training = inst->Is(kBatchNormTraining);
  const size_t statistics = inst->Is(kBatchNormGrad) ? 2 : 3;
  const Expr mean = training ? per_element(sum(x)) : in[statistics];
  const Expr centered = x - spread(mean);
  const Expr variance = training ? per_element(sum(centered * centered)) : in[statistics + 1];
  const Expr inverse_deviation = (variance + x.Real(inst->Get(attr::kEpsilon))).Apply(kRsqrt);
  const Expr normal = centered * spread(inverse_deviation);

  Exprs results;
  if (inst->Is(kBatchNormGrad)) {
    const Expr dy = in[4];
    const Expr d_scale = sum(dy * normal);
    const Expr d_offset = sum(dy);
    const Expr through_statistics =
        spread(per_element(d_offset)) + normal * spread(per_element(d_scale));
    results = {spread(scale * inverse_deviation) * (dy - through_statistics), d_scale, d_offset};
  } else {
    results = {normal * spread(scale) + spread(in[2]), mean, variance};
  }
  const std::vector<Shape> shapes = inst->shape().Leaves();
  for (size_t i = 0; i < shapes.size(); ++i) results[i] = results[i].As(shapes[i].type());
  return FromLeaves(b, inst->shape(), results);
}

}  // namespace

absl::StatusOr<bool> ExpandBatchNorm(Module& module) {
  return ExpandIf(module, IsBatchNorm, Expand);
}

}  // namespace hlocc
