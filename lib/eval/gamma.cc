// lgamma is the C library's. digamma climbs in extended precision to where three terms of its
// asymptotic series are enough.
#include <cmath>
#include <numbers>

#include "lib/eval/ops.h"

namespace hlocc::eval {
namespace {

long double DigammaOf(long double x) {
  constexpr long double kPi = std::numbers::pi_v<long double>;
  if (x < 0) {
    const long double fraction = x - std::round(x);
    return fraction == 0 ? NAN : DigammaOf(1 - x) - kPi / std::tan(kPi * fraction);
  }
  long double steps = 0;
  for (; x < 100; x += 1) steps += 1 / x;
  const long double r = 1 / (x * x);
  return std::log(x) - 1 / (2 * x) - r * (1 / 12.0L - r * (1 / 120.0L - r / 252)) - steps;
}

Literal Mapped(const Literal& operand, double (*function)(double)) {
  Literal result(operand.shape());
  for (int64_t i = 0, count = operand.shape().element_count(); i < count; ++i) {
    result.SetDouble(i, function(operand.GetDouble(i)));
  }
  return result;
}

}  // namespace

Literal LogGamma(const Literal& operand) {
  return Mapped(operand, [](double x) {
    int sign;  // std::lgamma would keep it in a global, for which threads race.
    return lgamma_r(x, &sign);
  });
}

Literal Digamma(const Literal& operand) {
  return Mapped(operand, [](double x) { return static_cast<double>(DigammaOf(x)); });
}

}  // namespace hlocc::eval
