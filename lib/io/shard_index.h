// The index of a checkpoint that is split over several files, such as model.safetensors.index.json:
//
//   {"metadata": {...}, "weight_map": {"w": "model-00001-of-00002.safetensors", ...}}
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace hlocc {

// For each key, the path of the file that holds it.
using ShardIndex = std::map<std::string, std::string>;

// Nothing if `text`, which is the contents of `path`, is no index.
std::optional<ShardIndex> ReadShardIndex(const std::string& path, std::string_view text);

}  // namespace hlocc
