#include "lib/io/shard_index.h"

#include <filesystem>
#include <nlohmann/json.hpp>

namespace hlocc {

std::optional<ShardIndex> ReadShardIndex(const std::string& path, std::string_view text) {
  const auto index = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  const auto entries = index.find("weight_map");
  if (entries == index.end() || !entries->is_object()) return std::nullopt;
  ShardIndex shards;
  for (auto entry = entries->begin(); entry != entries->end(); ++entry) {
    if (!entry->is_string()) return std::nullopt;
    shards[entry.key()] = std::filesystem::path(path).replace_filename(entry->get<std::string>());
  }
  return shards;
}

}  // namespace hlocc
