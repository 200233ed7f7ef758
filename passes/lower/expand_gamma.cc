// JAX calls kernels of its own for lgamma and digamma. Here both are formulas with no branches,
// in f64 unless the target keeps to f32. Stirling's series is accurate from about 10 up; a smaller
// operand is first moved there by gamma(x + 1) = x gamma(x), and a negative one is reflected by
// gamma(x) gamma(1 - x) = pi / sin(pi x).
#include <cmath>
#include <numbers>

#include "lib/ir/custom_call.h"
#include "passes/common/expansion.h"
#include "passes/lower/lowering.h"

namespace hlocc {
namespace {

using enum Opcode;
using std::numbers::pi;

constexpr int kLarge = 10;
// The Bernoulli numbers B2, B4, and so on.
constexpr double kBernoulli[] = {1. / 6,  -1. / 30,     1. / 42, -1. / 30,
                                 5. / 66, -691. / 2730, 7. / 6,  -3617. / 510};

// The sum of B(n) / (divisor(n) y^(n - 2)), over even n from 2.
Expr Series(Expr y, double (*divisor)(int n)) {
  const Expr step = y.Int(1) / (y * y);
  auto coefficient = [&](int n) { return y.Real(kBernoulli[n / 2 - 1] / divisor(n)); };
  int n = 2 * std::size(kBernoulli);
  Expr sum = coefficient(n);
  while ((n -= 2) > 0) sum = sum * step + coefficient(n);
  return sum;
}

// What lgamma(y) has beyond (y - 1/2) log(y) - y + log(2 pi) / 2.
Expr StirlingRest(Expr y) {
  return Series(y, [](int n) { return n * (n - 1.0); }) / y;
}

// pi times the distance from the nearest integer, which is exact however large x is.
Expr Angle(Expr x) { return (x - x.Apply(kRoundNearestEven)) * x.Real(pi); }

// For x >= 0. A small x is written as t, 1 + t or 2 + t. Then lgamma(2 + t) is worked out as its
// difference from lgamma(2), in terms that all shrink with t, so that the zeros stay accurate.
Expr PositiveLogGamma(Expr x) {
  const Expr is_small = x < kLarge;
  const Expr below_half = x < x.Real(0.5);
  const Expr near_one = x < x.Real(1.5);
  const Expr t = below_half.Select(x, near_one.Select(x - 1, x - 2));
  const Expr y = is_small.Select(t + kLarge, x);
  const Expr slope = y.Apply(kLog) - 1;
  const Expr rest = StirlingRest(y);
  const Expr large = (y - y.Real(0.5)) * slope + y.Real((std::log(2 * pi) - 1) / 2) + rest;

  Expr growth = t / 2;  // The product of 1 + t / k for 2 <= k < kLarge, less one.
  for (int k = 3; k < kLarge; ++k) growth = growth + (growth + 1) * (t / k);
  const Expr above = (t / kLarge).Apply(kLogPlusOne) * t.Real(kLarge - 0.5) + t * slope +
                     (rest - StirlingRest(t.Int(kLarge)));
  const Expr steps_down = below_half.Select(x * (x + 1), near_one.Select(x, x.Int(1)));
  const Expr from_two =
      t.Compare(Direction::kEq, t.Int(0)).Select(t, above - growth.Apply(kLogPlusOne));
  return is_small.Select(from_two - steps_down.Apply(kLog), large);
}

Expr LogGamma(Expr x) {
  const Expr size = x.Apply(kAbs);
  const Expr positive = PositiveLogGamma(size);
  const Expr log_sine = Angle(x).Apply(kSine).Apply(kAbs).Apply(kLog);
  const Expr reflected = x.Real(std::log(pi)) - log_sine - (size.Apply(kLog) + positive);
  // Next to 0 both sides agree, and the angle might be a denormal, which has few digits.
  const Expr value = (x < x.Real(-0x1p-60)).Select(reflected, positive);
  // From here on every number is a pole, and the terms above may be infinite.
  const double integers = std::ldexp(1.0, GetTypeInfo(x->type()).format.mantissa_bits);
  return (x < x.Real(-integers)).Select(x.Real(HUGE_VAL), value);
}

Expr Digamma(Expr x) {
  const Expr positive = (x < 0).Select(x.Int(1) - x, x);
  const Expr is_small = positive < kLarge;
  Expr steps = x.Int(0);
  for (int k = kLarge - 1; k >= 0; --k)
    steps = steps + x.Int(1) / (k == 0 ? positive : positive + k);
  const Expr y = is_small.Select(positive + kLarge, positive);
  const Expr series = Series(y, [](int n) -> double { return n; });
  const Expr value =
      y.Apply(kLog) - (series / y + y.Real(0.5)) / y - is_small.Select(steps, x.Int(0));
  const Expr angle = Angle(x);
  const Expr reflected = angle.Compare(Direction::kEq, x.Int(0))
                             .Select(x.Real(NAN), value - x.Real(pi) / angle.Apply(kTan));
  return (x < 0).Select(reflected, value);
}

}  // namespace

absl::StatusOr<bool> ExpandGamma(Module& module, bool in_f64) {
  return ExpandIf(
      module,
      [](const Instruction& inst) {
        return IsCustomCall(inst, CustomCallKind::kLogGamma) ||
               IsCustomCall(inst, CustomCallKind::kDigamma);
      },
      [&](Builder& b, Instruction* inst) -> Instruction* {
        const Expr x = Expr(b, inst->operand(0)).As(WorkingType(inst->type(), in_f64));
        const bool is_log = IsCustomCall(*inst, CustomCallKind::kLogGamma);
        return (is_log ? LogGamma(x) : Digamma(x)).As(inst->type());
      });
}

}  // namespace hlocc
