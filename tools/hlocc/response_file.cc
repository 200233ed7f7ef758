#include "tools/hlocc/response_file.h"

#include <absl/strings/ascii.h>

#include "lib/support/source_file.h"

namespace hlocc {
namespace {

constexpr int kMaxFiles = 256;  // Ends a file that names itself.

constinit std::vector<std::string> files_read;

absl::StatusOr<std::vector<std::string>> SplitArguments(const SourceFile& file) {
  const std::string_view text = file.text();
  std::vector<std::string> arguments;
  for (size_t i = 0; i < text.size(); ++i) {
    // A backslash may end a line, as in a command copied from a script.
    const bool continues = text.substr(i).starts_with("\\\n") || text.substr(i).starts_with("\\\r");
    if (continues || absl::ascii_isspace(text[i])) continue;
    std::string& argument = arguments.emplace_back();
    char quote = 0;
    for (; i < text.size() && (quote != 0 || !absl::ascii_isspace(text[i])); ++i) {
      if (text[i] == '\\' && quote != '\'' && i + 1 < text.size()) {
        argument += text[++i];
      } else if (quote == 0 ? text[i] == '"' || text[i] == '\'' : text[i] == quote) {
        quote = quote == 0 ? text[i] : '\0';
      } else {
        argument += text[i];
      }
    }
    if (quote != 0) return Error("a quotation in '{}' does not end", file.name());
  }
  return arguments;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ExpandResponseFiles(std::vector<std::string> arguments) {
  for (auto next = arguments.begin(); next != arguments.end() && *next != "--";) {
    if (!next->starts_with('@')) {
      ++next;
      continue;
    }
    if (files_read.size() == kMaxFiles) return Error("too many response files, at '{}'", *next);
    files_read.push_back(next->substr(1));
    HLOCC_ASSIGN_OR_RETURN(const auto file, SourceFile::Load(files_read.back()));
    HLOCC_ASSIGN_OR_RETURN(const std::vector<std::string> more, SplitArguments(*file));
    next = arguments.insert(arguments.erase(next), more.begin(), more.end());
  }
  return arguments;
}

const std::vector<std::string>& ResponseFiles() { return files_read; }

}  // namespace hlocc
