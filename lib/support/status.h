// Errors are statuses, whose code tells whose fault they are. HLOCC_CHECK is for hlocc's own bugs:
// it throws, and the library's entry points turn that into a status (containment.h).
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace hlocc {

// A range of bytes in a module's text. Lines and columns are worked out only when shown.
struct Location {
  int64_t offset = -1;
  int32_t length = 0;

  bool known() const { return offset >= 0; }
};

namespace internal {
absl::Status MakeError(absl::StatusCode code, Location location, fmt::string_view format,
                       fmt::format_args args);
[[noreturn]] void CheckFailed(const char* file, int line, std::string_view what);
std::string FormatImpl(fmt::string_view format, fmt::format_args args);
}  // namespace internal

// fmt::format, with the formatting code compiled once rather than in every file.
template <typename... Args>
std::string Format(fmt::format_string<Args...> format, Args&&... args) {
  return internal::FormatImpl(format, fmt::make_format_args(args...));
}

// The input is wrong. Each error's second form points at a place in the module's text.
template <typename... Args>
absl::Status Error(fmt::format_string<Args...> format, Args&&... args) {
  return internal::MakeError(absl::StatusCode::kInvalidArgument, {}, format,
                             fmt::make_format_args(args...));
}
template <typename... Args>
absl::Status ErrorAt(Location location, fmt::format_string<Args...> format, Args&&... args) {
  return internal::MakeError(absl::StatusCode::kInvalidArgument, location, format,
                             fmt::make_format_args(args...));
}

// The input may be right, but hlocc, the target or what is installed here cannot do it.
template <typename... Args>
absl::Status UnsupportedError(fmt::format_string<Args...> format, Args&&... args) {
  return internal::MakeError(absl::StatusCode::kUnimplemented, {}, format,
                             fmt::make_format_args(args...));
}
template <typename... Args>
absl::Status UnsupportedErrorAt(Location location, fmt::format_string<Args...> format,
                                Args&&... args) {
  return internal::MakeError(absl::StatusCode::kUnimplemented, location, format,
                             fmt::make_format_args(args...));
}

// Memory or threads ran out, or the input is past one of hlocc's limits.
template <typename... Args>
absl::Status LimitError(fmt::format_string<Args...> format, Args&&... args) {
  return internal::MakeError(absl::StatusCode::kResourceExhausted, {}, format,
                             fmt::make_format_args(args...));
}
template <typename... Args>
absl::Status LimitErrorAt(Location location, fmt::format_string<Args...> format, Args&&... args) {
  return internal::MakeError(absl::StatusCode::kResourceExhausted, location, format,
                             fmt::make_format_args(args...));
}

// A bug in hlocc.
template <typename... Args>
absl::Status InternalError(fmt::format_string<Args...> format, Args&&... args) {
  return internal::MakeError(absl::StatusCode::kInternal, {}, format,
                             fmt::make_format_args(args...));
}

Location LocationOf(const absl::Status& status);
std::string MessageOf(const absl::Status& status);

// Gives an error that has no location this one.
absl::Status Locate(absl::Status status, Location location);
// The same error, with `prefix` before its message.
absl::Status Prefixed(std::string_view prefix, const absl::Status& status);

// From now on a failed check prints itself and aborts where it is, which tells more about the bug.
// For a program that is hlocc's own.
void AbortOnFailedChecks();

}  // namespace hlocc

#define HLOCC_CHECK(condition) \
  ((condition) ? void() : ::hlocc::internal::CheckFailed(__FILE_NAME__, __LINE__, #condition))

#define HLOCC_FAIL(...) \
  ::hlocc::internal::CheckFailed(__FILE_NAME__, __LINE__, ::hlocc::Format(__VA_ARGS__))

#define HLOCC_RETURN_IF_ERROR(expression)                                                  \
  do {                                                                                     \
    if (absl::Status hlocc_status = (expression); !hlocc_status.ok()) return hlocc_status; \
  } while (false)

#define HLOCC_CONCAT_INNER(a, b) a##b
#define HLOCC_CONCAT(a, b) HLOCC_CONCAT_INNER(a, b)
#define HLOCC_ASSIGN_OR_RETURN_INNER(result, target, ...) \
  auto result = (__VA_ARGS__);                            \
  if (!result.ok()) return std::move(result).status();    \
  target = *std::move(result)
#define HLOCC_ASSIGN_OR_RETURN(target, ...) \
  HLOCC_ASSIGN_OR_RETURN_INNER(HLOCC_CONCAT(hlocc_result_, __LINE__), target, __VA_ARGS__)
