// What a target must give for a test case.
#pragma once

#include "lib/debug/test_case.h"

namespace hlocc {

struct Expectation {
  std::optional<Literal> results;  // Without them, any values will do.
  Tolerance tolerance;
  bool ends = true;  // If that is not known, the module is compiled but not run.
};

// The result that the evaluator gives, unless it refuses the module or takes longer than `seconds`.
absl::StatusOr<Literal> ExpectedResult(const TestCase& test, double seconds);

// What follows from the promise of a valid test case. Long sums have a tolerance of their own.
absl::StatusOr<Expectation> Expect(const TestCase& test, const Tolerance& tolerance,
                                   double seconds);

}  // namespace hlocc
