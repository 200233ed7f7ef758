#include "targets/cpu/passes/integer_operand.h"

#include "passes/simplify/queries.h"
#include "targets/cpu/passes/moved_constants.h"

namespace hlocc {
namespace {

Interval RangeOf(const Instruction* x, const IntegerRanges& ranges) {
  // Folding may have widened a constant. One of bytes has nothing to gain.
  if (!IsKnownConstant(x) || ByteWidth(x->type()) == 1) return ranges.Of(x);
  const WideInt first = GetWideInt(x->literal(), 0);
  Interval range = {first, first};
  for (int64_t i = 1; i < x->shape().element_count(); ++i) {
    const WideInt value = GetWideInt(x->literal(), i);
    range = range.Union({value, value});
  }
  return range;
}

}  // namespace

IntegerOperand::IntegerOperand(Instruction* operand, const IntegerRanges& ranges)
    : operand_(operand), source_(operand) {
  Descend(ranges);
}

// Through moves, and converts that keep every value.
void IntegerOperand::Descend(const IntegerRanges& ranges) {
  for (;; source_ = source_->operand(0)) {
    if (IsMove(*source_)) {
      moves_.push_back(source_);
    } else if (!source_->Is(Opcode::kConvert) || !IsIntegerOrPred(source_->operand(0)->type()) ||
               !Interval::Of(source_->type()).Holds(ranges.Of(source_->operand(0)))) {
      break;
    }
  }
  range_ = RangeOf(source_, ranges);
}

std::optional<IntegerOperand> IntegerOperand::WithoutZero(const Instruction& product, int side,
                                                          const IntegerRanges& ranges) const {
  const bool adds = source_->Is(Opcode::kAdd);
  if (!adds && !source_->Is(Opcode::kSubtract)) return std::nullopt;
  const int which = adds && source_->operand(0)->Is(Opcode::kBroadcast) ? 0 : 1;
  const Instruction* zero = source_->operand(which);
  IntegerOperand rest = *this;
  rest.zero_ = SharedValue::Find(product, side, *zero, moves_);
  if (!rest.zero_) return std::nullopt;
  rest.is_zero_negated_ = adds;
  const Interval z = ranges.Of(zero);
  rest.zero_range_ = adds ? Interval{-z.max, -z.min} : z;
  rest.source_ = source_->operand(1 - which);
  rest.Descend(ranges);
  // The difference may wrap only in bits that the product does not keep.
  const Interval difference = {rest.range_.min - rest.zero_range_.max,
                               rest.range_.max - rest.zero_range_.min};
  if (BitWidth(source_->type()) < BitWidth(product.type()) &&
      !Interval::Of(source_->type()).Holds(difference))
    return std::nullopt;
  return rest;
}

bool IntegerOperand::IsConstant() const {
  return IsKnownConstant(source_) && std::ranges::none_of(moves_, [](const Instruction* move) {
           return move->Is(Opcode::kDynamicSlice);
         });
}

std::optional<int64_t> IntegerOperand::OffsetInto(ElementType type) const {
  const Interval room = Interval::Of(type);
  if (room.Holds(range_)) return 0;
  if (range_.max - range_.min > room.max - room.min) return std::nullopt;
  return static_cast<int64_t>(room.min - range_.min);
}

Instruction* IntegerOperand::Narrowed(Builder& b, int64_t offset, ElementType taken) const {
  const Interval room = Interval::Of(taken);
  ElementType type = taken;
  const Interval range = {range_.min + offset, range_.max + offset};
  // Constants of a few bits share words, so they keep their width if they can.
  const ElementType own = source_->type();
  const bool is_short = IsKnownConstant(source_) && IsInteger(own) && BitWidth(own) < 8;
  const ElementType other_sign = is_short ? IntegerType(BitWidth(own), !IsSigned(own)) : own;
  for (ElementType narrow : {ElementType::kU8, ElementType::kS8, other_sign, own}) {
    if (room.Holds(Interval::Of(narrow)) && Interval::Of(narrow).Holds(range) &&
        BitWidth(narrow) <= BitWidth(type) && (offset == 0 || narrow != ElementType::kPred)) {
      type = narrow;
    }
  }
  if (type == operand_->type() && offset == 0 && !zero_) return operand_;
  if (IsKnownConstant(source_) && (type != source_->type() || offset != 0)) {
    Literal moved(source_->shape().WithType(type));
    for (int64_t i = 0; i < source_->shape().element_count(); ++i)
      moved.SetInt(i, static_cast<int64_t>(GetWideInt(source_->literal(), i) + offset));
    return Moved(b, b.Constant(std::move(moved)), moves_);
  }
  const Expr narrow = Expr(b, Moved(b, source_, moves_)).As(type);
  return offset == 0 ? narrow : narrow + offset;
}

Interval IntegerOperand::RangeOfZero(int64_t offset) const {
  return {zero_range_.min + offset, zero_range_.max + offset};
}

Instruction* IntegerOperand::Zero(Builder& b, int64_t offset, ElementType type,
                                  const Dims& kept) const {
  if (const Interval range = RangeOfZero(offset); range.min == range.max)
    return b.SplatInt(Shape(type), static_cast<int64_t>(range.min));
  Expr zero = Expr(b, zero_->broadcast->operand(0)).As(type);
  if (is_zero_negated_) zero = zero.Apply(Opcode::kNegate);
  if (offset != 0) zero = zero + offset;
  return zero_->Along(b, zero, kept);
}

}  // namespace hlocc
