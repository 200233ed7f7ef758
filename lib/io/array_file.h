// Arrays in and out of files, whatever their format.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/io/stored_array.h"
#include "lib/support/output_file.h"

namespace hlocc {

// A .npy, .npz or .safetensors file, or the index of a checkpoint's shards, told apart by content.
// Reads only headers.
absl::StatusOr<std::vector<StoredArray>> OpenArrayFile(const std::string& path);

// The arrays of values on a command line, in order. Each is a file, a literal such as
// `f32[2] {1, 2}`, or `KEY=` followed by either of those with one array.
absl::StatusOr<std::vector<StoredArray>> OpenArrays(std::span<const std::string> values);
// The files that OpenArrays would read.
std::vector<std::string> FilesNamedBy(std::span<const std::string> values);

// A path that ends in .npy, for one array, or in .safetensors gets that format; any other is .npz.
absl::Status WriteArrayFile(const std::string& path, std::span<const NamedArray> arrays);
absl::Status AddArrayFile(OutputSet& outputs, const std::string& path,
                          std::span<const NamedArray> arrays);

// The arrays in `value`, depth first, as PREFIX0, PREFIX1 and so on. Tokens are left out.
std::vector<NamedArray> NumberArrays(const Literal& value, std::string_view prefix);

}  // namespace hlocc
