// Recognizes the files that `hlocc compile` puts beside its output, from this or an earlier
// release.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace hlocc {

bool IsGeneratedHeader(std::string_view text);

// The size of the constants that go with a launch plan. Nothing if `text` is no plan.
std::optional<int64_t> ConstantBytesOfPlan(std::string_view text);

}  // namespace hlocc
