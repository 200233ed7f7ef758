// Reshapes, transposes, broadcasts and reversals. JAX writes `x - mean[:, None]` as a reshape, a
// broadcast, a reshape and a broadcast; here that becomes one broadcast. In the canonical form a
// broadcast comes last in its chain, its dimensions ascend, and its operand has none of size 1.
// Elementwise work moves ahead of a broadcast, where there is less of it.

#include "passes/simplify/queries.h"
#include "passes/simplify/rule.h"

namespace hlocc {
namespace {

const Dims& DimensionsOf(const Instruction* inst) { return inst->Get(attr::kDimensions); }

Instruction* SplatConstant(RuleBuilder& b, Instruction* inst) {
  if (inst->rank() == 0 || !inst->literal().IsSplat()) return nullptr;
  return BuildSplat(b, inst->literal(), inst->dims());
}

Instruction* ReshapeIdentity(RuleBuilder&, Instruction* inst) {
  return inst->dims() == inst->operand(0)->dims() ? inst->operand(0) : nullptr;
}

Instruction* ReshapeTwice(RuleBuilder& b, Instruction* inst) {
  const Instruction* inner = inst->operand(0);
  return inner->Is(Opcode::kReshape) ? b.Reshape(inner->operand(0), inst->dims()) : nullptr;
}

// Possible when no dimension of the result mixes repeated dimensions with those of the operand.
Instruction* ReshapeBroadcast(RuleBuilder& b, Instruction* inst) {
  const Instruction* broadcast = inst->operand(0);
  if (!broadcast->Is(Opcode::kBroadcast) || !std::ranges::is_sorted(DimensionsOf(broadcast))) {
    return nullptr;
  }
  // A dimension covers the range from the product of the sizes before it, to that times its own.
  Dims kept;
  for (int64_t d = 0, begin = 1; d < inst->rank(); begin *= inst->dims()[d++]) {
    const int64_t end = begin * inst->dims()[d];
    bool real = false;
    bool repeated = false;
    for (int64_t i = 0, low = 1; i < broadcast->rank(); low *= broadcast->dims()[i++]) {
      if (std::max(begin, low) >= std::min(end, low * broadcast->dims()[i])) continue;
      (Contains(DimensionsOf(broadcast), i) ? real : repeated) = true;
    }
    if (real && repeated) return nullptr;
    if (real) kept.push_back(d);
  }
  return b.Broadcast(b.Reshape(broadcast->operand(0), Pick(inst->dims(), kept)), inst->dims(),
                     kept);
}

// For an op that moves dimensions of an iota: where it puts the counting one, or -1.
int64_t MovedIotaDimension(const Instruction* inst, int64_t dim) {
  if (inst->Is(Opcode::kBroadcast)) return DimensionsOf(inst)[dim];
  if (inst->Is(Opcode::kTranspose)) return IndexOf(DimensionsOf(inst), dim);
  return DimAfterReshape(inst->operand(0)->dims(), inst->dims(), dim);
}

Instruction* MoveIota(RuleBuilder& b, Instruction* inst) {
  const Instruction* iota = inst->operand(0);
  if (!iota->Is(Opcode::kIota)) return nullptr;
  const int64_t dim = MovedIotaDimension(inst, iota->Get(attr::kIotaDimension));
  return dim < 0 ? nullptr : b.Iota(inst->shape().WithoutLayout(), dim);
}

Instruction* IotaOfOne(RuleBuilder& b, Instruction* inst) {
  return inst->dims()[inst->Get(attr::kIotaDimension)] == 1 ? b.Splat(inst->shape(), 0) : nullptr;
}

// Moving only dimensions of size 1 leaves the elements in order.
Instruction* TransposeAsReshape(RuleBuilder& b, Instruction* inst) {
  if (!std::ranges::is_sorted(Pick(DimensionsOf(inst), NonUnitDims(inst->dims())))) return nullptr;
  return b.Reshape(inst->operand(0), inst->dims());
}

Instruction* TransposeTwice(RuleBuilder& b, Instruction* inst) {
  const Instruction* inner = inst->operand(0);
  if (!inner->Is(Opcode::kTranspose)) return nullptr;
  return b.Transpose(inner->operand(0), Pick(DimensionsOf(inner), DimensionsOf(inst)));
}

Instruction* TransposeBroadcast(RuleBuilder& b, Instruction* inst) {
  const Instruction* inner = inst->operand(0);
  if (!inner->Is(Opcode::kBroadcast)) return nullptr;
  return b.Broadcast(inner->operand(0), inst->dims(),
                     Pick(InversePermutation(DimensionsOf(inst)), DimensionsOf(inner)));
}

Instruction* BroadcastUnsorted(RuleBuilder& b, Instruction* inst) {
  const Dims& dims = DimensionsOf(inst);
  if (std::ranges::is_sorted(dims)) return nullptr;
  Dims order = Iota(std::ssize(dims));
  std::ranges::sort(order, {}, [&](int64_t i) { return dims[i]; });
  return b.Broadcast(b.Transpose(inst->operand(0), order), inst->dims(), Pick(dims, order));
}

// A constant stays under its broadcast, which is the one form of a splat.
Instruction* BroadcastAsReshape(RuleBuilder& b, Instruction* inst) {
  Instruction* x = inst->operand(0);
  if (x->shape().element_count() != inst->shape().element_count() ||
      !std::ranges::is_sorted(DimensionsOf(inst)) ||
      (x->Is(Opcode::kConstant) && x->rank() == 0 && inst->rank() > 0)) {
    return nullptr;
  }
  return b.Reshape(x, inst->dims());
}

Instruction* BroadcastTwice(RuleBuilder& b, Instruction* inst) {
  const Instruction* inner = inst->operand(0);
  if (!inner->Is(Opcode::kBroadcast)) return nullptr;
  return b.Broadcast(inner->operand(0), inst->dims(),
                     Pick(DimensionsOf(inst), DimensionsOf(inner)));
}

Instruction* BroadcastUnitDims(RuleBuilder& b, Instruction* inst) {
  Instruction* x = inst->operand(0);
  if (!Contains(x->dims(), 1)) return nullptr;
  return b.Broadcast(b.Reshape(x, Squeezed(x->dims())), inst->dims(),
                     Pick(DimensionsOf(inst), NonUnitDims(x->dims())));
}

// The dimensions along which an array may vary, if it is only a view of something smaller.
std::optional<Dims> VaryingDims(const Instruction* inst) {
  if (inst->Is(Opcode::kBroadcast)) return DimensionsOf(inst);
  if (inst->Is(Opcode::kIota)) return Dims{inst->Get(attr::kIotaDimension)};
  if (IsUnitReshape(inst)) return NonUnitDims(inst->dims());
  return std::nullopt;
}

// Such a view, with only the dimensions `kept`, which include all the varying ones.
Instruction* Shrink(Builder& b, Instruction* view, const Dims& kept) {
  const Dims sizes = Pick(view->dims(), kept);
  Dims dims = *VaryingDims(view);
  for (int64_t& dim : dims) dim = IndexOf(kept, dim);
  if (view->Is(Opcode::kIota)) return b.Iota(Shape(view->type(), sizes), dims[0]);
  return b.Broadcast(b.Reshape(view->operand(0), Pick(sizes, dims)), sizes, dims);
}

Instruction* ElementwiseBeforeBroadcast(RuleBuilder& b, Instruction* inst) {
  if (inst->rank() == 0 || !IsPlainElementwise(inst)) return nullptr;
  Dims varying;
  for (const Instruction* operand : inst->operands()) {
    const std::optional<Dims> dims = VaryingDims(operand);
    if (!dims) return nullptr;
    varying = Concat(varying, *dims);
  }
  const Dims kept = OtherDims(inst->rank(), OtherDims(inst->rank(), varying));
  if (std::ssize(kept) == inst->rank()) return nullptr;
  Operands operands;
  for (Instruction* operand : inst->operands()) operands.push_back(Shrink(b, operand, kept));
  return b.Broadcast(b.Resized(*inst, Pick(inst->dims(), kept), operands), inst->dims(), kept);
}

Instruction* Reverse(Builder& b, Instruction* x, Dims dims) {
  return dims.empty() ? x : b.Op(Opcode::kReverse, {x}, {attr::kDimensions(std::move(dims))});
}

Instruction* ReverseUnitDims(RuleBuilder& b, Instruction* inst) {
  const Dims& dims = DimensionsOf(inst);
  const Dims kept = Pick(dims, NonUnitDims(Pick(inst->dims(), dims)));
  return kept.size() < dims.size() || dims.empty() ? Reverse(b, inst->operand(0), kept) : nullptr;
}

Instruction* ReverseTwice(RuleBuilder& b, Instruction* inst) {
  const Instruction* inner = inst->operand(0);
  if (!inner->Is(Opcode::kReverse)) return nullptr;
  Dims dims;
  for (int64_t d = 0; d < inst->rank(); ++d) {
    if (Contains(DimensionsOf(inst), d) != Contains(DimensionsOf(inner), d)) dims.push_back(d);
  }
  return Reverse(b, inner->operand(0), dims);
}

Instruction* ReverseBroadcast(RuleBuilder& b, Instruction* inst) {
  const Instruction* inner = inst->operand(0);
  if (!inner->Is(Opcode::kBroadcast)) return nullptr;
  Dims dims;
  for (int64_t d = 0; d < inner->operand(0)->rank(); ++d) {
    if (Contains(DimensionsOf(inst), DimensionsOf(inner)[d])) dims.push_back(d);
  }
  return b.Clone(*inner, {Reverse(b, inner->operand(0), dims)});
}

}  // namespace

Rules ShapeRules() {
  return {
      Rule("splat-constant", Opcode::kConstant, SplatConstant),
      Rule("iota-of-one", Opcode::kIota, IotaOfOne),
      Rule("reshape-identity", Opcode::kReshape, ReshapeIdentity),
      Rule("reshape-twice", Opcode::kReshape, ReshapeTwice),
      Rule("reshape-broadcast", Opcode::kReshape, ReshapeBroadcast),
      Rule("reshape-iota", Opcode::kReshape, MoveIota),
      Rule("transpose-as-reshape", Opcode::kTranspose, TransposeAsReshape),
      Rule("transpose-twice", Opcode::kTranspose, TransposeTwice),
      Rule("transpose-broadcast", Opcode::kTranspose, TransposeBroadcast),
      Rule("transpose-iota", Opcode::kTranspose, MoveIota),
      Rule("broadcast-twice", Opcode::kBroadcast, BroadcastTwice),
      Rule("broadcast-iota", Opcode::kBroadcast, MoveIota),
      Rule("broadcast-unsorted", Opcode::kBroadcast, BroadcastUnsorted),
      Rule("broadcast-as-reshape", Opcode::kBroadcast, BroadcastAsReshape),
      Rule("broadcast-unit-dims", Opcode::kBroadcast, BroadcastUnitDims),
      Rule("elementwise-before-broadcast", kElementwise, ElementwiseBeforeBroadcast),
      Rule("bitcast-convert-before-broadcast", Opcode::kBitcastConvert, ElementwiseBeforeBroadcast),
      Rule("reverse-unit-dims", Opcode::kReverse, ReverseUnitDims),
      Rule("reverse-twice", Opcode::kReverse, ReverseTwice),
      Rule("reverse-broadcast", Opcode::kReverse, ReverseBroadcast),
  };
}

}  // namespace hlocc
