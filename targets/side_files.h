// Recognizes the files that `hlocc compile` puts beside its output, from this or an earlier
// release.
#pragma once

#include <cstdint>
#include <string_view>

namespace hlocc {

bool IsGeneratedHeader(std::string_view text);

bool IsLaunchPlan(std::string_view text);

// What a launch plan records of its constants, besides their size.
uint32_t ChecksumOfConstants(std::string_view constants);
// Whether `plan` was written with these constants. One without a checksum vouches for none.
bool VouchesFor(std::string_view plan, std::string_view constants);

}  // namespace hlocc
