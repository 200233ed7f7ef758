// One vocabulary for real and complex numbers in generated code, so that each factorization of a
// small matrix is written once. Scalars and vectors mix freely, and so do real and complex numbers.
#pragma once

#include <optional>

#include "targets/codegen/arithmetic/lanes.h"

namespace hlocc::small_matrix {

using lanes::Lanes;
using lanes::Term;

// Runs `emit` just after `input` is defined. No LLVM pass moves code out of a loop for us.
llvm::Value* Hoisted(Lanes input, absl::FunctionRef<llvm::Value*()> emit);

// A scalar in each of so many lanes. A vector stays as it is.
Lanes Spread(Lanes x, int count);

struct Number {
  Number(Lanes real) : re(real) {}
  Number(Lanes real, Lanes imaginary) : re(real), im(imaginary) {}

  Lanes re;
  std::optional<Lanes> im;

  // Applies `f` to each part.
  Number Map(absl::FunctionRef<Lanes(Lanes)> f) const {
    const Lanes real = f(re);
    return im ? Number(real, f(*im)) : Number(real);
  }
  Lanes ImOrZero() const { return im.value_or(Term(0).Like(re)); }

  friend Number operator-(const Number& x) {
    return x.Map([](Lanes part) { return -part; });
  }
  friend Number operator*(const Number& x, const Number& y) { return Multiply(x, y); }

 private:
  static Number Multiply(const Number& x, const Number& y);
};

Number Spread(const Number& x, int count);
Number Conj(const Number& x, bool wanted = true);
Number AddProduct(const Number& sum, const Number& x, const Number& y);
Number SubtractProduct(const Number& sum, const Number& x, const Number& y);
Number Choose(Lanes condition, const Number& if_true, const Number& if_false);

// |re| + |im|, by which LAPACK chooses pivots.
Lanes Size(const Number& x);

// A complex one is prepared by Smith's method, which does not square it.
class Divisor {
 public:
  explicit Divisor(const Number& y);
  friend Number operator/(const Number& x, const Divisor& y) { return y.Divide(x); }

 private:
  Number Divide(const Number& x) const;

  std::optional<Number> factor_;  // x / y is x * factor_ / real_.
  Lanes real_;
};

// The bits of the larger part of `x`, or `largest` if that is more. A NaN is the largest of all.
Lanes LargestBits(Lanes largest, const Number& x);
// The exponent of the float with those bits. It is one below the range for zero or a denormal.
Lanes ExponentOf(Lanes bits);
// The float 2^exponent, of the width of that integer.
Lanes PowerOfTwo(Lanes exponent);

}  // namespace hlocc::small_matrix
