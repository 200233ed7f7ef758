// A module with its arguments: what the fuzzer makes and the shrinker shrinks.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/io/compare.h"
#include "lib/ir/module.h"

namespace hlocc {

// What is known of a module's results.
enum class Promise : uint8_t {
  kEvaluated,  // They are the evaluator's.
  kBounded,    // They are sums of terms of one sign, within the documented bounds of the true ones.
  // With either of these, the module may also be refused, or never end.
  kUnknown,   // They are the evaluator's, unless its values show that a compiler has a choice.
  kNoValues,  // They may be anything: a reducer need not be associative, nor a comparator an order.
};

struct TestCase {
  TestCase Clone() const { return {module->Clone(), arguments, promise, rng_seed}; }
  bool may_be_refused() const { return promise >= Promise::kUnknown; }

  std::unique_ptr<Module> module;
  std::vector<Literal> arguments;
  Promise promise = Promise::kEvaluated;
  uint64_t rng_seed = 0;  // Of every run and evaluation.
};

// Where Save puts the arguments: `path` with the suffix .npz in place of its own.
std::string ArgumentsPath(const std::string& path);
// Writes the module after a line of comment, if there is one, and any arguments beside it.
absl::Status Save(const TestCase& test, const std::string& path, std::string_view comment = "");
// Writes results for `hlocc run --expect`, unless the file holds something else.
absl::Status SaveResults(const Literal& results, const std::string& path);

// The first array in which two results differ, and how. Nothing if they match.
std::optional<std::string> FirstDifference(const Literal& got, const Literal& want,
                                           const Tolerance& tolerance);

// A vector of the values at which arithmetic goes wrong: both zeros, ones, the ends of the range,
// and for floats the infinities, a NaN and a denormal.
Literal EdgeValues(ElementType type);

}  // namespace hlocc
