// An operand of a product of integers, as the narrowest array that it is made from. Quantized
// programs widen their codes and take a zero point from them:
//
//   reshape(convert(u8[B,T,K] source) - broadcast(s32[B,T] zero))
//
// A zero point that is the same all along the depth can be left out, and the sums corrected.
#pragma once

#include <optional>

#include "lib/analysis/integer_ranges.h"
#include "targets/cpu/passes/shared_values.h"

namespace hlocc {

class IntegerOperand {
 public:
  IntegerOperand(Instruction* operand, const IntegerRanges& ranges);
  // The same with its zero point left out, if it has one.
  std::optional<IntegerOperand> WithoutZero(const Instruction& product, int side,
                                            const IntegerRanges& ranges) const;

  const Instruction& source() const { return *source_; }
  const Interval& range() const { return range_; }
  // Whether all of its values are constants, rather than picked from some at run time.
  bool IsConstant() const;

  // What to add to its values so that `type` holds them.
  std::optional<int64_t> OffsetInto(ElementType type) const;
  // Its values plus `offset`, in a type that `taken` holds. Bytes stay bytes, whatever takes them.
  Instruction* Narrowed(Builder& b, int64_t offset, ElementType taken) const;

  // What stands for zero among those: its range, and the array in `type`. That is a scalar, or else
  // has the dimensions of the operand that are `kept`.
  Interval RangeOfZero(int64_t offset) const;
  Instruction* Zero(Builder& b, int64_t offset, ElementType type, const Dims& kept) const;

 private:
  void Descend(const IntegerRanges& ranges);

  Instruction* operand_;
  Instruction* source_;
  Interval range_;
  std::vector<const Instruction*> moves_;  // From the operand down to the source.
  std::optional<SharedValue> zero_;
  bool is_zero_negated_ = false;
  Interval zero_range_;
};

}  // namespace hlocc
