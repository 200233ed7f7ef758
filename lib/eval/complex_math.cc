// Complex functions follow C's Annex G. Those that C lacks are built from those that it has.
#include <cmath>

#include "lib/eval/elementwise.h"

namespace hlocc::eval {
namespace {

constexpr Complex kI = {0, 1};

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
    case kDivide: return a / b;
    case kPower: return Power(a, b);
    case kAtan2: return -kI * std::log((b + kI * a) / std::sqrt(a * a + b * b));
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
    case kLogistic: return 1.0 / (1.0 + std::exp(-a));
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
