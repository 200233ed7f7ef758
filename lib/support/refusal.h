// How a reader of a nested format gives up. Nearly every step of one can meet bad input, and none
// can mend it, so the status travels as an exception to the reader's entry point, and no further.
#pragma once

#include <utility>

#include "lib/support/containment.h"
#include "lib/support/status.h"

namespace hlocc {

struct Refusal {
  absl::Status status;
};

[[noreturn]] inline void Refuse(absl::Status error) { throw Refusal{std::move(error)}; }

template <typename... Args>
[[noreturn]] void Refuse(Location location, fmt::format_string<Args...> format, Args&&... args) {
  Refuse(ErrorAt(location, format, std::forward<Args>(args)...));
}

template <typename T>
T ValueOrRefuse(absl::StatusOr<T> result) {
  if (!result.ok()) Refuse(result.status());
  return *std::move(result);
}

// As Contain, for `work` that returns a plain value or refuses.
template <typename Work>
auto CatchRefusal(Work&& work) {
  return Contain([&]() -> absl::StatusOr<decltype(work())> {
    try {
      return work();
    } catch (const Refusal& refusal) {
      return refusal.status;
    }
  });
}

// Counts a level of recursion while it lives, and refuses past `limit`.
class NestingGuard {
 public:
  NestingGuard(int& depth, int limit, Location location) : depth_(depth) {
    if (depth >= limit)
      Refuse(LimitErrorAt(location, "the input nests deeper than the limit of {}", limit));
    ++depth;
  }
  NestingGuard(const NestingGuard&) = delete;
  ~NestingGuard() { --depth_; }

 private:
  int& depth_;
};

}  // namespace hlocc
