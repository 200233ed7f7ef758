// Pipelines as text. Blanks may stand between any two tokens.
//
//   list := step {"," step}
//   step := "none" | "fixpoint" "(" list ")" | NAME ["(" NAME "=" VALUE {"," NAME "=" VALUE} ")"]
#include <absl/strings/ascii.h>

#include <charconv>

#include "lib/compiler/pipeline.h"
#include "lib/support/diagnostic.h"

namespace hlocc {
namespace {

using Steps = std::vector<Pipeline::Step>;

// Each level multiplies the work of a group that never settles.
constexpr int kMaxNesting = 4;

class PipelineParser {
 public:
  PipelineParser(const PassRegistry& registry, std::string_view text)
      : registry_(registry), rest_(text) {}

  absl::StatusOr<Steps> Parse() {
    HLOCC_ASSIGN_OR_RETURN(Steps steps, ParseList(0));
    if (!rest_.empty()) return Expected("','");
    return steps;
  }

 private:
  absl::StatusOr<Steps> ParseList(int nesting) {
    if (nesting > kMaxNesting) return LimitError("fixpoint nests more than {} deep", kMaxNesting);
    Steps steps;
    do {
      const std::string_view name = TakeWord();
      if (name.empty()) return Expected("the name of a pass, or 'none'");
      if (name == "fixpoint") {
        if (!Take('(')) return Expected("'('");
        HLOCC_ASSIGN_OR_RETURN(Steps group, ParseList(nesting + 1));
        if (!Take(')')) return Expected("',' or ')'");
        if (!group.empty()) steps.push_back({.group = std::move(group)});
      } else if (name != "none") {
        HLOCC_ASSIGN_OR_RETURN(const Pass* pass, FindPass(registry_, name));
        steps.push_back({*pass});
        if (Take('(')) HLOCC_RETURN_IF_ERROR(ParseOptions(*steps.back().pass));
      }
    } while (Take(','));
    return steps;
  }

  absl::Status ParseOptions(Pass& pass) {
    if (pass.options.empty()) return Error("the pass '{}' takes no options", pass.name);
    do {
      const std::string_view name = TakeWord();
      if (name.empty()) return Expected("the name of an option");
      const auto option = std::ranges::find(pass.options, name, &PassOption::name);
      if (option == pass.options.end()) {
        std::vector<std::string_view> names;
        for (const PassOption& known : pass.options) names.push_back(known.name);
        return Error("the pass '{}' has no option '{}' (it has {}){}", pass.name, name,
                     fmt::join(names, ", "), DidYouMean(name, names));
      }
      if (!Take('=')) return Expected("'='");
      const std::string_view word = TakeWord();
      const std::string_view digits = word == "true" ? "1" : word == "false" ? "0" : word;
      const char* const end = digits.data() + digits.size();
      const auto [parsed, error] = std::from_chars(digits.data(), end, option->value);
      if (error != std::errc() || parsed != end || option->value < 0) {
        return Error("the option '{}' of '{}' takes a whole number from 0 up, not '{}'", name,
                     pass.name, word);
      }
    } while (Take(','));
    return Take(')') ? absl::OkStatus() : Expected("',' or ')'");
  }

  void SkipBlanks() {
    while (!rest_.empty() && absl::ascii_isspace(rest_[0])) rest_.remove_prefix(1);
  }

  bool Take(char c) {
    SkipBlanks();
    if (!rest_.starts_with(c)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view TakeWord() {
    SkipBlanks();
    const std::string_view word = rest_.substr(0, rest_.find_first_of(",()= \t\r\n"));
    rest_.remove_prefix(word.size());
    return word;
  }

  absl::Status Expected(std::string_view what) const {
    if (rest_.empty()) return Error("expected {} at the end of the pipeline", what);
    return Error("expected {} in the pipeline at '{}'", what, rest_.substr(0, 40));
  }

  const PassRegistry& registry_;
  std::string_view rest_;
};

// With the options that differ from the registry's.
std::string PrintPass(const Pass& pass, const PassRegistry& registry) {
  const absl::StatusOr<const Pass*> row = FindPass(registry, pass.name);
  std::vector<std::string> options;
  for (size_t i = 0; i < pass.options.size(); ++i) {
    const PassOption& option = pass.options[i];
    if (!row.ok() || i >= (*row)->options.size() || (*row)->options[i].value != option.value) {
      options.push_back(Format("{}={}", option.name, option.value));
    }
  }
  return options.empty() ? pass.name : Format("{}({})", pass.name, fmt::join(options, ","));
}

std::string PrintSteps(const Steps& steps, const PassRegistry& registry) {
  std::string text;
  for (const Pipeline::Step& step : steps) {
    if (!text.empty()) text += ',';
    text += step.pass ? PrintPass(*step.pass, registry)
                      : Format("fixpoint({})", PrintSteps(step.group, registry));
  }
  return text.empty() ? "none" : text;
}

}  // namespace

absl::Status Pipeline::Parse(std::string_view text) {
  HLOCC_ASSIGN_OR_RETURN(const Steps steps, PipelineParser(*registry_, text).Parse());
  steps_.insert(steps_.end(), steps.begin(), steps.end());
  return absl::OkStatus();
}

std::string Pipeline::ToString() const { return PrintSteps(steps_, *registry_); }

}  // namespace hlocc
