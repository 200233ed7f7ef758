// Builds the JSON that reports print. The JSON library takes long to compile, so it stays in
// json.cc.
#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace hlocc {

// Keeps its members in the order they were added.
class JsonObject {
 public:
  // Bytes that are not UTF-8 are replaced.
  JsonObject& Add(std::string_view key, std::string_view value);
  JsonObject& Add(std::string_view key, double value);
  JsonObject& Add(std::string_view key, const JsonObject& value);
  JsonObject& Add(std::string_view key, std::span<const JsonObject> values);
  JsonObject& Add(std::string_view key, std::span<const int64_t> values);
  template <std::integral T>
  JsonObject& Add(std::string_view key, T value) {
    if constexpr (std::same_as<T, bool>) return AddText(key, value ? "true" : "false");
    return AddText(key, std::to_string(value));
  }

  std::string ToString() const { return '{' + members_ + '}'; }
  // The same, indented. An object or list that holds no other stays on one line.
  std::string ToLines() const;

 private:
  JsonObject& AddText(std::string_view key, std::string_view json);

  std::string members_;
};

}  // namespace hlocc
