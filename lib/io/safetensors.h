// The safetensors format: the length of a JSON header in eight bytes, the header, and the elements.
//
//   {"w": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}}
#pragma once

#include <span>
#include <vector>

#include "lib/io/stored_array.h"
#include "lib/support/output_file.h"

namespace hlocc {

// The format has no magic number, so this only says that `file` starts as one does.
bool LooksLikeSafetensors(std::string_view file);

// In the order of their data, or of their numbers if the keys are `out0`, `out1` or the like.
absl::StatusOr<std::vector<StoredArray>> OpenSafetensors(const Bytes& file);

// The widest types come first, so that every tensor is aligned: the format allows no gaps.
absl::Status WriteSafetensors(std::span<const NamedArray> arrays, OutputFile& out);

}  // namespace hlocc
