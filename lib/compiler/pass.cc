#include "lib/compiler/pass.h"

#include "lib/support/diagnostic.h"
#include "lib/support/remedy.h"

namespace hlocc {

int64_t PassContext::Get(std::string_view name) const {
  const auto option = std::ranges::find(pass_options, name, &PassOption::name);
  if (option == pass_options.end()) HLOCC_FAIL("the pass declares no option '{}'", name);
  return option->value;
}

absl::StatusOr<const Pass*> FindPass(const PassRegistry& registry, std::string_view name) {
  const auto found = std::ranges::find(registry, name, &Pass::name);
  if (found != registry.end()) return &*found;
  std::vector<std::string_view> names;
  for (const Pass& pass : registry) names.push_back(pass.name);
  const std::string suggestion = DidYouMean(name, names);
  absl::Status error = Error("unknown pass '{}'{}", name, suggestion);
  return suggestion.empty() ? WithRemedy(Remedy::kListPasses, error) : error;
}

}  // namespace hlocc
