#define FMT_HEADER_ONLY
#include "targets/gpu/sim/error.h"

#include <fmt/format.h>

namespace hlocc::sim {

std::string FormatArguments(std::string_view format, fmt::format_args arguments) {
  return fmt::vformat(format, arguments);
}

}  // namespace hlocc::sim
