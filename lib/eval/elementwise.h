// Elementwise ops, one element at a time.
#pragma once

#include "lib/eval/scalar.h"
#include "lib/ir/module.h"

namespace hlocc::eval {

class ElementOp {
 public:
  explicit ElementOp(const Instruction& inst);

  // Operands that the op does not have are ignored. The result has yet to be rounded to its type.
  Scalar Apply(const Scalar& a, const Scalar& b, const Scalar& c) const;

  const ScalarType& result_type() const { return result_; }

 private:
  Scalar ApplyToIntegers(int64_t a, int64_t b) const;
  Scalar ApplyToReals(double a, double b, double c) const;
  Scalar Compare(const Scalar& a, const Scalar& b) const;
  Scalar Extreme(const Scalar& a, const Scalar& b, bool greatest) const;
  Scalar StochasticConvert(double value, uint64_t random) const;
  double ReducePrecision(double value) const;

  const Instruction* inst_;
  Opcode opcode_;
  ScalarType operand_;  // The first one's type.
  ScalarType result_;
  // For a comparison, its result when the first operand is less, equal, greater or unordered.
  std::array<bool, 4> outcomes_ = {};
  std::partial_ordering (*order_)(const ScalarType&, const Scalar&, const Scalar&) = nullptr;
};

// Floats are in the order -NaN, -inf, ..., -0, +0, ..., +inf, +NaN.
std::strong_ordering TotalOrder(const ScalarType& type, const Scalar& a, const Scalar& b);

// An arithmetic op or math function whose operands and result are all complex.
Complex ApplyToComplex(Opcode opcode, Complex a, Complex b);

// The textbook product, which unlike operator* makes no attempt to recover infinities from NaNs.
inline Complex Multiply(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

}  // namespace hlocc::eval
