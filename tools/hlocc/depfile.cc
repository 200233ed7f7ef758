#include "tools/hlocc/depfile.h"

#include <absl/strings/ascii.h>
#include <glob.h>

#include <cstdlib>
#include <filesystem>

#include "lib/support/output_file.h"
#include "tools/hlocc/exit.h"

namespace hlocc {
namespace {

// Both end a name at these.
constexpr std::string_view kNowhere = ";|";
constexpr std::string_view kEscaped = " #:";
// Make would take these for part of an operator.
constexpr std::string_view kNotFirst = "=+!:";

bool Has(std::string_view characters, char c) { return characters.find(c) != characters.npos; }

// Make takes `m[1].hlo` for a pattern, and for a name only if that matches nothing.
bool MatchesOtherFiles(const std::string& path) {
  if (!Has(path, '[')) return false;
  glob_t found = {};
  const bool matches = glob(path.c_str(), 0, nullptr, &found) == 0 && found.gl_pathv[0] != path;
  globfree(&found);
  return matches;
}

// A character of `path` that has another meaning to Make, or 0.
char MisreadByMake(const std::string& path, bool is_target) {
  // `a=b: c` is an assignment, and `a%b: c` a pattern.
  if (const size_t i = path.find_first_of("=%"); is_target && i != path.npos) return path[i];
  // `a(b)` is a member of an archive, and `a&:` starts a group.
  if (Has(")& ", path.back())) return path.back();
  // It drops a leading `./` before it looks for a home folder's `~`.
  if (std::filesystem::path(path).lexically_normal().native().starts_with('~')) return '~';
  return MatchesOtherFiles(path) ? '[' : 0;
}

absl::StatusOr<std::string> Escape(const std::string& path, bool is_target) {
  const auto refuse = [&](std::string_view what) {
    return Error(
        "a depfile cannot name '{}': neither Make nor Ninja reads {} there\n"
        "Rename the file, or reach it by a path without that.",
        path, what);
  };
  std::string word = Has(kNotFirst, path[0]) ? "./" : "";
  for (size_t i = 0; i < path.size(); ++i) {
    const char c = path[i];
    const bool is_last = i + 1 == path.size();
    if (absl::ascii_iscntrl(c)) return refuse("a control character");
    if (Has(kNowhere, c) || (is_last && c == ':') ||
        (c == '\\' && (is_last || Has(kEscaped, path[i + 1])))) {
      return refuse(Format("'{}'", c));
    }
    if (Has(kEscaped, c)) word += '\\';
    word.append(c == '$' ? 2 : 1, c);
  }
  const bool is_under_make = std::getenv("MAKELEVEL") != nullptr;
  if (const char c = is_under_make ? MisreadByMake(path, is_target) : '\0') {
    Report(
        Error("Make will misread the '{}' of '{}' in the depfile, and may never rebuild", c, path),
        nullptr, Severity::kWarning);
  }
  return word;
}

}  // namespace

absl::StatusOr<std::string> DepfileRule(const std::string& target,
                                        std::span<const std::string> prerequisites) {
  HLOCC_ASSIGN_OR_RETURN(std::string rule, Escape(target, /*is_target=*/true));
  rule += ':';
  for (const std::string& path : prerequisites) {
    if (IsStream(path)) continue;
    // To Make, `a: b=c` sets a variable. After another name, `b=c` is a name too.
    if (rule.ends_with(':') && Has(path, '=')) rule += " /dev/null";
    HLOCC_ASSIGN_OR_RETURN(const std::string word, Escape(path, /*is_target=*/false));
    rule += ' ' + word;
  }
  return rule + '\n';
}

}  // namespace hlocc
