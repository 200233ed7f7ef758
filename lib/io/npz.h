// NumPy's format for several arrays: a ZIP archive with a member KEY.npy for each.
#pragma once

#include <span>
#include <vector>

#include "lib/io/stored_array.h"
#include "lib/support/output_file.h"

namespace hlocc {

// In the archive's order. Stored members are used in place, and deflated ones inflated on demand.
absl::StatusOr<std::vector<StoredArray>> OpenNpz(const Bytes& file);

// Uncompressed, and the same to the byte for the same arrays.
absl::Status WriteNpz(std::span<const NamedArray> arrays, OutputFile& out);

// Whether WriteNpz made `file` of a module's arguments, as it does beside a reduced module.
bool HoldsSavedArguments(std::string_view file);
// An error if `path` holds anything else.
absl::Status CheckMayReplaceArguments(const std::string& path);

}  // namespace hlocc
