#include "tools/hlocc/response_file.h"

#include <absl/strings/ascii.h>

#include "lib/support/characters.h"
#include "lib/support/source_file.h"

namespace hlocc {
namespace {

constexpr int kMaxFiles = 256;  // Ends a file that names itself.

constinit std::vector<std::string> files_read;

// The length of the backslash and line break that start `text`, or 0. Nobody sees blanks between.
size_t ContinuationLength(std::string_view text) {
  if (!text.starts_with('\\')) return 0;
  const size_t end = text.find_first_not_of(" \t", 1);
  if (end == text.npos) return text.size();
  if (text.substr(end).starts_with("\r\n")) return end + 2;
  return text[end] == '\n' || text[end] == '\r' ? end + 1 : 0;
}

// A file's name may have a dash or an apostrophe of any kind inside it.
bool IsStray(const Character& character, bool starts_word) {
  return character.is_look_alike && (starts_word || character.plain.empty() ||
                                     character.plain == " " || character.plain == "\"");
}

absl::StatusOr<std::vector<std::string>> SplitArguments(const SourceFile& file) {
  const std::string_view text = file.text();
  std::vector<std::string> arguments;
  bool in_word = false;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (const size_t length = ContinuationLength(text.substr(i)); length > 0 && quote != '\'') {
      i += length - 1;
      continue;
    }
    if (quote == 0 && (absl::ascii_isspace(c) || (c == '#' && !in_word))) {
      if (c == '#') i = std::min(text.find_first_of("\r\n", i), text.size());
      in_word = false;
      continue;
    }
    if (quote == 0 && !IsPlainAscii(c) && IsStray(FirstCharacter(text.substr(i)), !in_word)) {
      return Error("line {} of '{}' has {}, or put the argument in quotes", file.PositionOf(i).line,
                   file.name(), FirstCharacter(text.substr(i)).NameAndAdvice());
    }
    if (!std::exchange(in_word, true)) arguments.emplace_back();
    if (c == '\\' && quote != '\'') {
      arguments.back() += text[++i];
    } else if (quote == 0 ? c == '"' || c == '\'' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      arguments.back() += c;
    }
  }
  if (quote != 0) return Error("a quotation in '{}' does not end", file.name());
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
