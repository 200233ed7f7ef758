// Runs code that may crash or hang in a process of its own.
#pragma once

#include <absl/functional/function_ref.h>

#include <string>

#include "lib/compiler/compiler.h"
#include "lib/debug/reference.h"

namespace hlocc {

struct Outcome {
  enum Kind : uint8_t { kPassed, kDiffers, kRefused, kCrashed, kTimedOut };

  Kind kind = kPassed;
  std::string message;  // After a crash, the first line that the process wrote.
};

// Nothing that `work` changes in memory is seen by the caller. It may `exec` a program, which
// passes if it exits with 0.
Outcome Isolate(absl::FunctionRef<Outcome()> work, double seconds);
// For isolated work of many steps: the next may take `seconds`.
void RestartTimeLimit(double seconds);

// One way to compile and run a module.
struct Configuration {
  const Compiler* compiler = nullptr;
  CompileOptions options;
  int threads = 1;
  // Of processor time. Past it, an isolated check times out.
  std::optional<double> compile_seconds = std::nullopt;
};

absl::StatusOr<Literal> CompileAndRun(const TestCase& test, const Configuration& how);

// Compiles, runs on one thread and on `how.threads`, and compares the results.
Outcome CheckInProcess(const TestCase& test, const Configuration& how, const Expectation& expected);
// The same in isolation.
Outcome Check(const TestCase& test, const Configuration& how, const Literal& want,
              const Tolerance& tolerance, double seconds);

}  // namespace hlocc
