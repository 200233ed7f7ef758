#include "targets/cpu/kernels/matrix_numbers.h"

namespace hlocc::small_matrix {
namespace {

int MantissaBits(Lanes x) { return x.bits() == 32 ? 23 : 52; }
int ExponentBias(Lanes x) { return x.bits() == 32 ? 127 : 1023; }

Number Accumulate(const Number& sum, const Number& left, const Number& right, bool subtract) {
  const int count = std::max({sum.re.count(), left.re.count(), right.re.count()});
  const Number x = subtract ? -Spread(left, count) : Spread(left, count);
  const Number y = Spread(right, count);
  Number result = Spread(sum, count);
  result.re = MulAdd(x.re, y.re, result.re);
  if (x.im && y.im) result.re = MulAdd(-*x.im, *y.im, result.re);
  if (x.im) result.im = MulAdd(*x.im, y.re, result.ImOrZero());
  if (y.im) result.im = MulAdd(x.re, *y.im, result.ImOrZero());
  return result;
}

}  // namespace

llvm::Value* Hoisted(Lanes input, absl::FunctionRef<llvm::Value*()> emit) {
  auto* definition = llvm::dyn_cast<llvm::Instruction>(input.value());
  if (definition == nullptr) return emit();
  const llvm::IRBuilderBase::InsertPointGuard guard(input.b());
  llvm::BasicBlock* block = definition->getParent();
  input.b().SetInsertPoint(block, llvm::isa<llvm::PHINode>(definition)
                                      ? block->getFirstNonPHIIt()
                                      : std::next(definition->getIterator()));
  return emit();
}

Lanes Spread(Lanes x, int count) {
  if (x.count() == count) return x;
  return x.With(Hoisted(x, [&] { return x.b().CreateVectorSplat(count, x.value()); }));
}

Number Spread(const Number& x, int count) {
  return x.Map([&](Lanes part) { return Spread(part, count); });
}

Number Number::Multiply(const Number& left, const Number& right) {
  const int count = std::max(left.re.count(), right.re.count());
  const Number x = Spread(left, count);
  const Number y = Spread(right, count);
  if (!x.im) return y.Map([&](Lanes part) { return x.re * part; });
  const Number by_real = x.Map([&](Lanes part) { return part * y.re; });
  if (!y.im) return by_real;
  return {MulAdd(-*x.im, *y.im, by_real.re), MulAdd(x.re, *y.im, by_real.ImOrZero())};
}

Number Conj(const Number& x, bool wanted) { return wanted && x.im ? Number(x.re, -*x.im) : x; }

Number AddProduct(const Number& sum, const Number& x, const Number& y) {
  return Accumulate(sum, x, y, /*subtract=*/false);
}

Number SubtractProduct(const Number& sum, const Number& x, const Number& y) {
  return Accumulate(sum, x, y, /*subtract=*/true);
}

Number Choose(Lanes condition, const Number& if_true, const Number& if_false) {
  const int count = std::max({condition.count(), if_true.re.count(), if_false.re.count()});
  const Lanes mask = Spread(condition, count);
  const Number x = Spread(if_true, count);
  const Number y = Spread(if_false, count);
  Number result = Select(mask, x.re, y.re);
  if (x.im || y.im) result.im = Select(mask, x.ImOrZero(), y.ImOrZero());
  return result;
}

Lanes Size(const Number& x) {
  const Lanes size = Abs(x.re);
  return x.im ? size + Abs(*x.im) : size;
}

Divisor::Divisor(const Number& y) : real_(y.re) {
  if (!y.im) return;
  const Number size = y.Map(lanes::Abs);
  const Lanes is_steep = size.re < size.ImOrZero();
  const Lanes large = Select(is_steep, *y.im, y.re);
  const Lanes small = Select(is_steep, y.re, *y.im);
  const Lanes ratio = Select(Equal(small, 0), 0, small / large);
  const Lanes re = Select(is_steep, ratio, 1);
  factor_ = Number(re, -Select(is_steep, 1, ratio));
  real_ = MulAdd(small, ratio, large);
}

Number Divisor::Divide(const Number& x) const {
  return (factor_ ? x * *factor_ : x).Map([&](Lanes part) {
    return part / Spread(real_, part.count());
  });
}

Lanes LargestBits(Lanes largest, const Number& x) {
  x.Map([&](Lanes part) {
    return largest = lanes::Intrinsic(llvm::Intrinsic::smax, {largest, Bits(Abs(part))});
  });
  return largest;
}

Lanes ExponentOf(Lanes bits) {
  return ShiftRightLogical(bits, MantissaBits(bits)) - ExponentBias(bits);
}

Lanes PowerOfTwo(Lanes exponent) {
  return FromBits((exponent + ExponentBias(exponent)) << MantissaBits(exponent));
}

}  // namespace hlocc::small_matrix
