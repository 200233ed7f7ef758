// What a math function's `result_accuracy` asks for, and how hlocc meets it.
//
// A tolerance allows an error of max(|y| * max(rtol, ulps * epsilon), atol) at every true result y.
// hlocc has one method for each function and type, so its only choice is the type to compute in.
#pragma once

#include <string>

#include "lib/ir/module.h"

namespace hlocc {

// The error of any math function in f32 or f64, on every target, in units in the last place.
inline constexpr double kMathUlps = 4;

// As HLO text has it: `{mode=highest}` or `{tolerance={atol=0,rtol=0,ulps=2}}`.
std::string AccuracyText(const ResultAccuracy& accuracy);

// The type in which `function` must be computed, or an error if no type is accurate enough.
absl::StatusOr<ElementType> TypeForAccuracy(const Instruction& function);
// The same for a method that errs by `ulps` in f32 and f64.
absl::StatusOr<ElementType> TypeForAccuracy(const Instruction& function, double ulps);

}  // namespace hlocc
