// Keeps a failure from ending the process that hlocc is a guest in.
//
// A failed check, a fatal error of LLVM's and a failed allocation are exceptions, which each of the
// library's entry points turns into a status:
//
//   absl::StatusOr<Shape> ParseShape(std::string_view text) {
//     return Contain([&] { return ...; });
//   }
//
// Recursion is bounded by the limits on nesting, but a caller's thread may have less stack than
// those take. Then the work is done on a borrowed stack, still on the same thread.
#pragma once

#include <absl/functional/function_ref.h>

#include <exception>
#include <optional>

#include "lib/support/status.h"

namespace hlocc {

// ResourceExhausted for a failed allocation, and otherwise Internal.
absl::Status StatusOfException(const std::exception& exception);

// Calls `work` with megabytes of stack to spare. Its exceptions pass through.
void WithLargeStack(absl::FunctionRef<void()> work);

// `work` returns a Status or a StatusOr. This is for work that does not recurse, and costs nothing.
template <typename Work>
auto CatchFailures(Work&& work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::exception& exception) {
    return StatusOfException(exception);
  }
}

// The same, on a large stack.
template <typename Work>
auto Contain(Work&& work) -> decltype(work()) {
  return CatchFailures([&] {
    std::optional<decltype(work())> result;
    WithLargeStack([&] { result.emplace(work()); });
    return *std::move(result);
  });
}

}  // namespace hlocc
