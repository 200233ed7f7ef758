// Complex functions follow C's Annex G. Those that C lacks are built from those that it has.
#include <cmath>

#include "lib/eval/elementwise.h"

namespace hlocc::eval {
namespace {

// For what would overflow or lose bits on the way, at the ends of a c128's range.
using Wide = std::complex<long double>;

// Near zero, cos(y) - 1 is formed as -2 sin^2(y / 2), which does not cancel.
Complex ExpMinusOne(Complex z) {
  if (!(std::fabs(z.real()) < 1)) return std::exp(z) - 1.0;
  const double half_sine = std::sin(z.imag() / 2);
  return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half_sine * half_sine,
          std::exp(z.real()) * std::sin(z.imag())};
}

// Near zero, |1 + z|^2 - 1 is formed without the ones.
Complex LogPlusOne(Complex z) {
  const Complex direct = std::log(Complex(1 + z.real(), z.imag()));
  if (!(std::abs(z) < 0.5)) return direct;
  const long double x = z.real();
  const long double y = z.imag();
  return {static_cast<double>(std::log1p(x * x + y * y + 2 * x) / 2), direct.imag()};
}

Complex CubeRoot(Complex z) {
  return static_cast<double>(std::cbrt(std::abs(Wide(z)))) * std::exp(Complex(0, std::arg(z) / 3));
}

Complex Power(Complex base, Complex exponent) {
  if (exponent == 0.0 || base == 1.0) return 1;
  if (base == 0.0 && exponent.real() > 0) return 0;
  return Complex(std::exp(Wide(exponent) * std::log(Wide(base))));
}

// -i log((x + i y) / sqrt(x^2 + y^2)). That is atan(y / x) and some half turns, which has more
// digits near zero, and shows the side of the branch cut at a half turn. On the cut the angle is
// positive, unless x + i y is real and its zero says otherwise.
Wide Atan2(Wide y, Wide x) {
  const Wide turned = {x.real() - y.imag(), x.imag() + y.real()};
  Wide square = turned * Wide(x.real() + y.imag(), x.imag() - y.real());
  // That product is accurate where x^2 and y^2 cancel, but loses the side of the root's branch cut.
  const long double of_x = x.real() * x.imag();
  const long double of_y = y.real() * y.imag();
  if (std::abs(square) >= std::abs(of_x) + std::abs(of_y)) square.imag(2 * (of_x + of_y));
  const Wide log = std::log(turned / std::sqrt(square));
  if (std::abs(log) < 0.5) return std::atan(y / x);
  const long double alignment = x.real() * y.real() + x.imag() * y.imag();
  const long double side = alignment != 0 ? -alignment : turned.imag() == 0 ? log.imag() : 1;
  return {std::abs(log.imag()) > 3 ? std::copysign(log.imag(), side) : log.imag(), -log.real()};
}

Complex Logistic(Complex z) {
  return z.real() < 0 ? std::exp(z) / (1.0 + std::exp(z)) : 1.0 / (1.0 + std::exp(-z));
}

}  // namespace

Complex ApplyToComplex(Opcode opcode, Complex a, Complex b) {
  using enum Opcode;
  // clang-format off
  switch (opcode) {
    case kAbs: return std::abs(a);
    case kReal: return a.real();
    case kImag: return a.imag();
    case kNegate: return -a;
    case kSign: return a == 0.0 ? a : Complex(Wide(a) / std::abs(Wide(a)));
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return Multiply(a, b);
    case kDivide: return Complex(Wide(a) / Wide(b));
    case kPower: return Power(a, b);
    case kAtan2: return Complex(Atan2(Wide(a), Wide(b)));
    case kAcos: return std::acos(a);
    case kAcosh: return std::acosh(a);
    case kAsin: return std::asin(a);
    case kAsinh: return std::asinh(a);
    case kAtanh: return std::atanh(a);
    case kCbrt: return CubeRoot(a);
    case kCosh: return std::cosh(a);
    case kCosine: return std::cos(a);
    case kExponential: return std::exp(a);
    case kExponentialMinusOne: return ExpMinusOne(a);
    case kLog: return std::log(a);
    case kLogPlusOne: return LogPlusOne(a);
    case kLogistic: return Logistic(a);
    case kRsqrt: return 1.0 / std::sqrt(a);
    case kSine: return std::sin(a);
    case kSinh: return std::sinh(a);
    case kSqrt: return std::sqrt(a);
    case kTan: return std::tan(a);
    case kTanh: return std::tanh(a);
    default: HLOCC_FAIL("{} is not defined on complex numbers", opcode);
  }
  // clang-format on
}

}  // namespace hlocc::eval
