#include "lib/ir/result_accuracy.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace hlocc {
namespace {

using enum Opcode;

// Of a result that is computed in a wider type and then rounded.
constexpr double kRoundedUlps = 0.51;

// The number after `key`, or 0.
double Field(std::string_view text, std::string_view key) {
  double value = 0;
  if (const size_t at = text.find(key); at != std::string_view::npos) {
    std::from_chars(text.begin() + at + key.size(), text.end(), value);
  }
  return value;
}

// `atol` alone is of no use where results grow without bound.
double AllowedUlps(const Instruction& function) {
  constexpr Opcode kAtMostOne[] = {kSine, kCosine, kTanh, kLogistic, kErf};
  const std::string_view text = function.Get(attr::kResultAccuracy);
  const bool is_bounded = IsFloat(function.type()) && Contains(kAtMostOne, function.opcode());
  const double relative = std::max(Field(text, "rtol="), is_bounded ? Field(text, "atol=") : 0);
  const int mantissa_bits = GetTypeInfo(ComponentType(function.type())).format.mantissa_bits;
  return std::max(Field(text, "ulps="), std::ldexp(relative, mantissa_bits));
}

}  // namespace

std::string AccuracyText(const Tolerance& tolerance) {
  return Format("{{tolerance={{atol={},rtol={},ulps={}}}}}", tolerance.atol, tolerance.rtol,
                tolerance.ulps);
}

absl::StatusOr<ElementType> TypeForAccuracy(const Instruction& function) {
  constexpr Opcode kWithinTwo[] = {kExponential, kLog, kRsqrt};
  const double ulps = Contains(kWithinTwo, function.opcode()) ? 2 : kMathUlps;
  return TypeForAccuracy(function, function.Is(kSqrt) ? 0.5 : ulps);
}

absl::StatusOr<ElementType> TypeForAccuracy(const Instruction& function, double ulps) {
  const ElementType type = function.type();
  const std::string& wanted = function.Get(attr::kResultAccuracy);
  if (wanted.empty() || wanted == "{mode=default}") return type;
  const double own = IsComplex(type)       ? HUGE_VAL
                     : IsNarrowFloat(type) ? std::min(ulps, kRoundedUlps)
                                           : ulps;
  const bool widens = ComponentType(type) == ElementType::kF32 && own > kRoundedUlps;
  const double best = widens ? kRoundedUlps : own;
  const double allowed = wanted == kHighestAccuracy ? best : AllowedUlps(function);
  if (own <= allowed) return type;
  if (best <= allowed) return IsComplex(type) ? ElementType::kC128 : ElementType::kF64;
  if (std::isinf(best)) {
    return Error("result_accuracy={} cannot be met: functions of {} have no stated error bound",
                 wanted, type);
  }
  return Error("result_accuracy={} cannot be met: in {}, this function needs ulps={} or more",
               wanted, type, std::ceil(best));
}

}  // namespace hlocc
