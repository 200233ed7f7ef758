// Inside the simulator a failure is an exception, so that the loops over lanes pay nothing for it.
// Every driver function catches it and returns its code; none leaves the library.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace hlocc::sim {

enum class Code {
#define HLOCC_SIM_ERROR(enumerator, name, value, text) enumerator = value,
#include "targets/gpu/sim/errors.def"
};

struct Error {
  Code code;
  std::string message;
};

// The one place that instantiates fmt, which keeps the other files quick to compile.
std::string FormatArguments(std::string_view format, fmt::format_args arguments);

template <typename... Args>
std::string Format(std::string_view format, const Args&... args) {
  return FormatArguments(format, fmt::make_format_args(args...));
}

template <typename... Args>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(Code code, std::string_view format, Args... args) {
  throw Error{code, Format(format, args...)};
}

// Refuses a module.
template <typename... Args>
[[noreturn]] void Reject(std::string_view format, Args... args) {
  Fail(Code::kInvalidPtx, format, args...);
}

}  // namespace hlocc::sim
