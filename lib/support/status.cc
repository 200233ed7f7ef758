#include "lib/support/status.h"

#include <absl/strings/cord.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

namespace hlocc {
namespace {

constexpr char kLocationKey[] = "hlocc/location";

std::atomic<bool> aborts_on_failed_checks = false;

}  // namespace

namespace internal {

std::string FormatImpl(fmt::string_view format, fmt::format_args args) {
  return fmt::vformat(format, args);
}

absl::Status MakeError(absl::StatusCode code, Location location, fmt::string_view format,
                       fmt::format_args args) {
  return Locate(absl::Status(code, FormatImpl(format, args)), location);
}

void CheckFailed(const char* file, int line, std::string_view what) {
  if (!aborts_on_failed_checks)
    throw std::logic_error(Format("internal error at {}:{}: {}", file, line, what));
  std::fprintf(stderr, "hlocc: internal error at %s:%d: %.*s\n", file, line,
               static_cast<int>(what.size()), what.data());
  std::abort();
}

}  // namespace internal

Location LocationOf(const absl::Status& status) {
  Location location;
  if (auto payload = status.GetPayload(kLocationKey)) {
    std::memcpy(&location, std::string(*payload).data(), sizeof location);
  }
  return location;
}

std::string MessageOf(const absl::Status& status) { return std::string(status.message()); }

absl::Status Locate(absl::Status status, Location location) {
  if (!status.ok() && location.known() && !LocationOf(status).known()) {
    const absl::string_view bytes(reinterpret_cast<const char*>(&location), sizeof location);
    status.SetPayload(kLocationKey, absl::Cord(bytes));
  }
  return status;
}

absl::Status Prefixed(std::string_view prefix, const absl::Status& status) {
  absl::Status prefixed(status.code(), std::string(prefix) + MessageOf(status));
  status.ForEachPayload(
      [&](absl::string_view key, const absl::Cord& value) { prefixed.SetPayload(key, value); });
  return prefixed;
}

void AbortOnFailedChecks() { aborts_on_failed_checks = true; }

}  // namespace hlocc
