#include "passes/planning/kernel_config.h"

#include <nlohmann/json.hpp>

namespace hlocc {
namespace {

constexpr int64_t kMaxTasks = 1 << 16;

Dims ReadList(const nlohmann::json& config, const char* key) {
  Dims list;
  auto found = config.find(key);
  if (found == config.end() || !found->is_array()) return list;
  for (const nlohmann::json& item : *found) {
    if (!item.is_number_integer()) return {};
    list.push_back(item.get<int64_t>());
  }
  return list;
}

}  // namespace

KernelConfig ReadKernelConfig(const Instruction& inst) {
  const std::string& text = inst.Get(attr::kBackendConfig);
  if (text.find("\"hlocc\"") == std::string::npos || inst.Is(Opcode::kCustomCall)) return {};
  const auto all = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  const auto ours = all.find("hlocc");
  if (ours == all.end()) return {};
  KernelConfig config{.tiles = ReadList(*ours, "tiles"),
                      .tiled_dims = ReadList(*ours, "tiled_dims")};
  if (auto tasks = ours->find("tasks"); tasks != ours->end() && tasks->is_number_integer()) {
    config.tasks = std::clamp<int64_t>(tasks->get<int64_t>(), 1, kMaxTasks);
  }
  if (auto resident = ours->find("resident"); resident != ours->end())
    config.resident = *resident == true;
  return config;
}

void WriteKernelConfig(Instruction& inst, const KernelConfig& config) {
  std::vector<std::string> fields;
  auto add_list = [&](const char* key, const Dims& list) {
    if (!list.empty()) fields.push_back(Format("\"{}\":[{}]", key, fmt::join(list, ",")));
  };
  if (config.tasks > 1) fields.push_back(Format("\"tasks\":{}", config.tasks));
  add_list("tiles", config.tiles);
  add_list("tiled_dims", config.tiled_dims);
  if (config.resident) fields.emplace_back("\"resident\":true");
  inst.Erase(attr::kBackendConfig);
  if (fields.empty()) return;
  inst.Set(attr::kBackendConfig(Format("{{\"hlocc\":{{{}}}}}", fmt::join(fields, ","))));
}

}  // namespace hlocc
