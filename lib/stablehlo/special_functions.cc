// Each function of one operand is an elementary factor times a smooth one that stays near 1. That
// one is a sum of Chebyshev polynomials, fitted here to its definition in extended precision, with
// as many terms as the type can tell apart.
#include "lib/stablehlo/special_functions.h"

#include <cmath>
#include <numbers>

namespace hlocc::stablehlo {
namespace {

using enum Opcode;
using Wide = long double;
constexpr Wide kPi = std::numbers::pi_v<Wide>;

bool IsDouble(Expr x) { return x->type() == ElementType::kF64; }
Expr Equal(Expr x, double value) { return x.Compare(Direction::kEq, x.Real(value)); }

// `function` at x, which is between `low` and `high`.
Expr Fitted(Expr x, double low, double high, Wide (*function)(Wide)) {
  constexpr int kNodes = 64;
  const double middle = (low + high) / 2, radius = (high - low) / 2;
  std::vector<Wide> terms(kNodes);
  for (int node = 0; node < kNodes; ++node) {
    const Wide t = std::cos(kPi * (node + 0.5L) / kNodes);
    const Wide value = function(middle + radius * t) * 2 / kNodes;
    Wide before = t, polynomial = 1;
    for (Wide& term : terms) {
      term += value * polynomial;
      before = std::exchange(polynomial, 2 * t * polynomial - before);
    }
  }
  terms[0] /= 2;
  const Wide negligible = std::abs(terms[0]) * (IsDouble(x) ? 0x1p-55L : 0x1p-26L);
  while (terms.size() > 3 && std::abs(terms.back()) < negligible) terms.pop_back();

  // Clenshaw's recurrence.
  const auto term = [&](size_t k) { return x.Real(static_cast<double>(terms[k])); };
  const Expr t = (x - x.Real(middle)) * x.Real(1 / radius);
  const Expr twice = t + t;
  Expr older = term(terms.size() - 1);
  Expr newer = twice * older + term(terms.size() - 2);
  for (size_t k = terms.size() - 3; k > 0; --k)
    older = std::exchange(newer, twice * newer + (term(k) - older));
  return t * newer + (term(0) - older);
}

// erfinv(x) / x, where w = -log(1 - x^2).
Wide ErfInvRatio(Wide w) {
  const Wide x = std::sqrt(-std::expm1(-w));
  const Wide complement = std::exp(-w) / (1 + x);
  Wide y = std::sqrt(w) * std::sqrt(kPi) / 2;  // Too small, so Newton's method rises to the root.
  for (int step = 0; step < 60; ++step) {
    const Wide error = x < 0.5L ? x - std::erf(y) : std::erfc(y) - complement;
    y += error * std::sqrt(kPi) / 2 * std::exp(y * y);
  }
  return y / x;
}

// exp(-x) I1(x), by its power series or its asymptotic one.
Wide ScaledI1(Wide x) {
  const bool is_large = x > 40;
  Wide term = is_large ? 1 / std::sqrt(2 * kPi * x) : x / 2 * std::exp(-x), sum = 0;
  for (int k = 1; k <= (is_large ? 40 : 100); ++k) {
    sum += term;
    term *= is_large ? ((2 * k - 1) * (2 * k - 1) - 4) / (8 * k * x) : x * x / (4 * k * (k + 1));
  }
  return sum;
}

// The first terms are added up, and Euler and Maclaurin's formula gives the rest.
Expr ZetaAboveZero(Expr x, Expr q) {
  constexpr int kAdded = 16;
  // The Bernoulli numbers B2, B4, and so on.
  constexpr double kBernoulli[] = {1. / 6,       -1. / 30,      1. / 42, -1. / 30,
                                   5. / 66,      -691. / 2730,  7. / 6,  -3617. / 510,
                                   43867. / 798, -174611. / 330};
  const Expr exponent = x.Apply(kNegate);
  const Expr next = q + kAdded;
  const Expr step = x.Int(1) / (next * next);
  Expr series = x.Real(0);
  for (int k = std::size(kBernoulli); k > 0; --k) {
    series = series * step * (x + (2 * k - 1)) * (x + 2 * k) +
             x.Real(kBernoulli[k - 1] / std::tgamma(2 * k + 1));
  }
  const Expr power = next.Apply(kPower, {exponent});
  Expr sum =
      Equal(power, 0).Select(power, power * (next / (x - 1) + x.Real(0.5) + series * x / next));
  for (int k = kAdded - 1; k >= 0; --k) sum = sum + (q + k).Apply(kPower, {exponent});
  return sum;
}

}  // namespace

// erfc(a) = t exp(-a^2) g(t), where t = 2 / (2 + a).
Expr Erfc(Expr x) {
  const double zero_from = IsDouble(x) ? 28 : 12;
  const Expr a = x.Apply(kAbs).Min(x.Real(zero_from));
  const Expr t = x.Int(2) / (a + 2);
  const Expr g = Fitted(t, IsDouble(x) ? 0.0625 : 0.125, 1, [](Wide t) {
    const Wide a = 2 / t - 2;
    return std::erfc(a) * std::exp(a * a) / t;
  });
  // The exponential would magnify the rounding of the square, so that is taken out again.
  const Expr high = a.Apply(
      kReducePrecision, {},
      {attr::kExponentBits(IsDouble(x) ? 11 : 8), attr::kMantissaBits(IsDouble(x) ? 25 : 11)});
  const Expr square = a * a;
  const Expr rounding = (high * high - square) + (a - high) * (a + high);
  const Expr factor = t * g;
  const Expr tail = (factor - factor * rounding) * square.Apply(kNegate).Apply(kExponential);
  // Near 0 the difference from 1 loses nothing, and is exact at 0 itself.
  return (a < x.Real(0.5)).Select(x.Int(1) - x.Apply(kErf), (x < 0).Select(x.Int(2) - tail, tail));
}

Expr ErfInv(Expr x) {
  constexpr double kCentre = 4;
  const Expr w = ((x.Int(1) - x) * (x + 1)).Apply(kLog).Apply(kNegate);
  const Expr centre = Fitted(w, 0, kCentre, ErfInvRatio);
  const Expr root = w.Apply(kSqrt);
  const Expr tail = root * Fitted(root, std::sqrt(kCentre), IsDouble(x) ? 6.25 : 4,
                                  [](Wide root) { return ErfInvRatio(root * root) / root; });
  return x * Equal(x.Apply(kAbs), 1)
                 .Select(x.Real(HUGE_VAL), (w < x.Real(kCentre)).Select(centre, tail));
}

Expr BesselI1e(Expr x) {
  constexpr double kSmall = 8;
  const Expr a = x.Apply(kAbs);
  const Expr small = x / ((a + 2) * (a + 2)) * Fitted(a, 0, kSmall, [](Wide a) {
                       return ScaledI1(a) / a * (a + 2) * (a + 2);
                     });
  const Expr large = x.Apply(kSign) / a.Apply(kSqrt) * Fitted(x.Real(kSmall) / a, 0, 1, [](Wide t) {
                       return ScaledI1(kSmall / t) * std::sqrt(kSmall / t);
                     });
  return (a < x.Real(kSmall)).Select(small, large);
}

// Below zero, the terms up to the first positive one are a difference of two sums from above it.
Expr Zeta(Expr x, Expr q) {
  const auto is_whole = [](Expr y) { return y.Compare(Direction::kEq, y.Apply(kFloor)); };
  const Expr first = (q < 0).Select(q - q.Apply(kFloor), q);
  const Expr sum = ZetaAboveZero(x, first);
  const Expr sign = is_whole(x / 2).Select(x.Int(1), x.Int(-1));
  const Expr reflected =
      (sum + sign * ZetaAboveZero(x, q.Apply(kCeil) - q)) - sign * ZetaAboveZero(x, q.Int(1) - q);
  const Expr nan = x.Real(NAN), infinity = x.Real(HUGE_VAL);
  const Expr at_pole = is_whole(x / 2).Select(infinity, nan);
  const Expr below_zero = is_whole(q).Select(at_pole, is_whole(x).Select(reflected, nan));
  return Equal(x, 1).Select(infinity, (x < 1).Select(nan, (q.Int(0) >= q).Select(below_zero, sum)));
}

}  // namespace hlocc::stablehlo
