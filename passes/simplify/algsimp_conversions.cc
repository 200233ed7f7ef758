// Conversions that do nothing, or that one conversion can replace. A convert that may round or wrap
// always stays: f32 to bf16 and back is how a program asks for bf16's precision.

#include "lib/analysis/interval.h"
#include "passes/simplify/queries.h"
#include "passes/simplify/rule.h"

namespace hlocc {
namespace {

// Whether `to` is of the same kind as `from` and has each of its values.
bool Widens(ElementType from, ElementType to) {
  if (IsIntegerOrPred(from)) return IsInteger(to) && Interval::Of(to).Holds(Interval::Of(from));
  if (IsFloat(from)) return IsFloat(to) && BitWidth(to) >= 32 && BitWidth(to) > BitWidth(from);
  return from == ElementType::kC64 && to == ElementType::kC128;
}

// Whether converting keeps the low bits of an integer and nothing else.
bool Truncates(ElementType from, ElementType to) {
  return IsInteger(from) && IsInteger(to) && BitWidth(to) <= BitWidth(from);
}

Instruction* SameType(RuleBuilder&, Instruction* inst) {
  return inst->shape() == inst->operand(0)->shape() ? inst->operand(0) : nullptr;
}

Instruction* ConvertTwice(RuleBuilder& b, Instruction* inst) {
  const Instruction* middle = inst->operand(0);
  if (!middle->Is(Opcode::kConvert)) return nullptr;
  Instruction* x = middle->operand(0);
  const bool redundant = Widens(x->type(), middle->type()) ||
                         (IsInteger(x->type()) && Truncates(middle->type(), inst->type()));
  return redundant ? b.Convert(x, inst->type()) : nullptr;
}

Instruction* BitcastTwice(RuleBuilder& b, Instruction* inst) {
  const Instruction* middle = inst->operand(0);
  if (!middle->Is(Opcode::kBitcastConvert) || !inst->IsElementwise() || !middle->IsElementwise() ||
      middle->type() == ElementType::kPred) {
    return nullptr;
  }
  return b.Clone(*inst, {middle->operand(0)});
}

Instruction* ConvertIota(RuleBuilder& b, Instruction* inst) {
  const Instruction* iota = inst->operand(0);
  if (!iota->Is(Opcode::kIota) || !IsInteger(iota->type()) || !IsInteger(inst->type())) {
    return nullptr;
  }
  const int64_t dim = iota->Get(attr::kIotaDimension);
  const int64_t last = iota->dims()[dim] - 1;
  const bool fits =
      Interval::Of(iota->type()).Holds(last) && Interval::Of(inst->type()).Holds(last);
  return fits ? b.Iota(inst->shape().WithoutLayout(), dim) : nullptr;
}

// The low bits of the result depend only on the low bits of the operands.
bool IsModular(const Instruction* inst) {
  constexpr Opcode kModular[] = {Opcode::kAdd, Opcode::kSubtract, Opcode::kMultiply,
                                 Opcode::kAnd, Opcode::kOr,       Opcode::kXor};
  return Contains(kModular, inst->opcode());
}

// Whether truncating `inst` would end in no conversion of a full-size array.
bool TruncatesForFree(const RuleBuilder& b, const Instruction* inst, int depth) {
  if (inst->Is(Opcode::kIota) || inst->Is(Opcode::kBroadcast) || SplatOf(inst) != nullptr) {
    return true;
  }
  if (inst->Is(Opcode::kConvert)) return IsInteger(inst->operand(0)->type());
  return depth > 0 && IsModular(inst) && b.HasOneUse(inst) &&
         TruncatesForFree(b, inst->operand(0), depth - 1) &&
         TruncatesForFree(b, inst->operand(1), depth - 1);
}

// JAX counts random numbers in u64 and keeps the low half, which u32 computes at twice the width.
Instruction* NarrowArithmetic(RuleBuilder& b, Instruction* inst) {
  constexpr int kMaxDepth = 4;
  const Instruction* wide = inst->operand(0);
  if (!IsModular(wide) || !Truncates(wide->type(), inst->type()) ||
      !TruncatesForFree(b, wide, kMaxDepth)) {
    return nullptr;
  }
  return b.Op(wide->opcode(), {b.Convert(wide->operand(0), inst->type()),
                               b.Convert(wide->operand(1), inst->type())});
}

}  // namespace

Rules ConversionRules() {
  return {
      Rule("copy", Opcode::kCopy, SameType),
      Rule("convert-identity", Opcode::kConvert, SameType),
      Rule("convert-twice", Opcode::kConvert, ConvertTwice),
      Rule("convert-iota", Opcode::kConvert, ConvertIota),
      Rule("narrow-arithmetic", Opcode::kConvert, NarrowArithmetic),
      Rule("bitcast-convert-identity", Opcode::kBitcastConvert, SameType),
      Rule("bitcast-convert-twice", Opcode::kBitcastConvert, BitcastTwice),
  };
}

}  // namespace hlocc
