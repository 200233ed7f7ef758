// What unit tests include in place of Catch2, whose header differs between versions 2 and 3.
#pragma once

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_test_macros.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <utility>

#include "lib/support/status.h"

namespace hlocc {

// Or a test that expects an error would pass on a failed check.
inline const bool kAbortsOnFailedChecks = (AbortOnFailedChecks(), true);

inline void RequireOk(const absl::Status& status) {
  if (!status.ok()) FAIL(status.ToString());
}

template <typename T>
T RequireOk(absl::StatusOr<T> result) {
  RequireOk(result.status());
  return *std::move(result);
}

}  // namespace hlocc
