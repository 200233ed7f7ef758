#include "lib/support/json.h"

#include <nlohmann/json.hpp>

namespace hlocc {
namespace {

std::string Dump(const nlohmann::json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace);
}

void AppendLines(const nlohmann::ordered_json& value, const std::string& line_break,
                 std::string& text) {
  if (value.is_primitive()) {
    text += value.dump();
    return;
  }
  const bool is_flat = std::ranges::all_of(value, &nlohmann::ordered_json::is_primitive);
  const std::string inner_break = line_break + "  ";
  text += value.is_object() ? '{' : '[';
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (item != value.begin()) text += is_flat ? ", " : ",";
    if (!is_flat) text += inner_break;
    if (value.is_object()) text += Dump(item.key()) + ": ";
    AppendLines(*item, inner_break, text);
  }
  if (!is_flat) text += line_break;
  text += value.is_object() ? '}' : ']';
}

}  // namespace

JsonObject& JsonObject::Add(std::string_view key, std::string_view value) {
  return AddText(key, Dump(value));
}

JsonObject& JsonObject::Add(std::string_view key, double value) {
  return AddText(key, Dump(value));
}

JsonObject& JsonObject::Add(std::string_view key, const JsonObject& value) {
  return AddText(key, value.ToString());
}

JsonObject& JsonObject::Add(std::string_view key, std::span<const JsonObject> values) {
  std::string list;
  for (const JsonObject& value : values) list += (list.empty() ? "" : ", ") + value.ToString();
  return AddText(key, '[' + list + ']');
}

JsonObject& JsonObject::Add(std::string_view key, std::span<const int64_t> values) {
  std::string list;
  for (int64_t value : values) list += (list.empty() ? "" : ", ") + std::to_string(value);
  return AddText(key, '[' + list + ']');
}

std::string JsonObject::ToLines() const {
  std::string text;
  AppendLines(nlohmann::ordered_json::parse(ToString()), "\n", text);
  return text + '\n';
}

JsonObject& JsonObject::AddText(std::string_view key, std::string_view json) {
  members_.append(members_.empty() ? "" : ", ").append(Dump(key)).append(": ").append(json);
  return *this;
}

}  // namespace hlocc
