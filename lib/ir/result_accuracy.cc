#include "lib/ir/result_accuracy.h"

#include <algorithm>
#include <cmath>

namespace hlocc {
namespace {

using enum Opcode;

// Of a result that is computed in a wider type and then rounded.
constexpr double kRoundedUlps = 0.51;

// `atol` alone is of no use where results grow without bound.
double AllowedUlps(const Instruction& function, const ResultAccuracy::Tolerance& tolerance) {
  constexpr Opcode kAtMostOne[] = {kSine, kCosine, kTanh, kLogistic, kErf};
  const bool is_bounded = IsFloat(function.type()) && Contains(kAtMostOne, function.opcode());
  const double relative = std::max(tolerance.rtol, is_bounded ? tolerance.atol : 0);
  const int mantissa_bits = GetTypeInfo(ComponentType(function.type())).format.mantissa_bits;
  return std::max(tolerance.ulps, std::ldexp(relative, mantissa_bits));
}

}  // namespace

std::string AccuracyText(const ResultAccuracy& accuracy) {
  if (!accuracy.tolerance) return Format("{{mode={}}}", accuracy.mode);
  const auto& [atol, rtol, ulps] = *accuracy.tolerance;
  return Format("{{tolerance={{atol={},rtol={},ulps={}}}}}", atol, rtol, ulps);
}

absl::StatusOr<ElementType> TypeForAccuracy(const Instruction& function) {
  constexpr Opcode kWithinTwo[] = {kExponential, kLog, kRsqrt};
  const double ulps = Contains(kWithinTwo, function.opcode()) ? 2 : kMathUlps;
  return TypeForAccuracy(function, function.Is(kSqrt) ? 0.5 : ulps);
}

absl::StatusOr<ElementType> TypeForAccuracy(const Instruction& function, double ulps) {
  const ElementType type = function.type();
  const ResultAccuracy& wanted = function.Get(attr::kResultAccuracy);
  if (wanted == ResultAccuracy()) return type;
  const double own = IsComplex(type)       ? HUGE_VAL
                     : IsNarrowFloat(type) ? std::min(ulps, kRoundedUlps)
                                           : ulps;
  const bool widens = ComponentType(type) == ElementType::kF32 && own > kRoundedUlps;
  const double best = widens ? kRoundedUlps : own;
  const double allowed = wanted.tolerance ? AllowedUlps(function, *wanted.tolerance) : best;
  if (own <= allowed) return type;
  if (best <= allowed) return IsComplex(type) ? ElementType::kC128 : ElementType::kF64;
  if (std::isinf(best)) {
    return UnsupportedError(
        "result_accuracy={} cannot be met: functions of {} have no stated error bound",
        AccuracyText(wanted), type);
  }
  return UnsupportedError(
      "result_accuracy={} cannot be met: in {}, this function needs ulps={} or more",
      AccuracyText(wanted), type, std::ceil(best));
}

}  // namespace hlocc
