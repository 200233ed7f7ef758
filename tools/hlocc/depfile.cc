#include "tools/hlocc/depfile.h"

#include <absl/strings/ascii.h>
#include <glob.h>

#include <filesystem>

#include "lib/support/output_file.h"

namespace hlocc {
namespace {

// Ninja has no escape for these, and ends a name at them.
constexpr std::string_view kNowhere = ";|*?<>^`\\";
// To Make, `a=b: c` is an assignment, and `a%b: c` a pattern.
constexpr std::string_view kNotInTarget = "=%";
// To Make, `a(b)` is a member of an archive, and `a&:` starts a group. To Ninja, `a: ` is a target.
constexpr std::string_view kNotLast = ")&: ";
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

absl::StatusOr<std::string> Escape(const std::string& path, bool is_target) {
  const auto refuse = [&](std::string_view what) {
    return Error(
        "a depfile cannot name '{}': Make and Ninja have no common way to write {} there\n"
        "Rename the file, or reach it by a path without that.",
        path, what);
  };
  // Make drops a leading `./` before it looks for a home folder's `~`.
  if (std::filesystem::path(path).lexically_normal().native().starts_with('~'))
    return refuse("'~'");
  std::string word = Has(kNotFirst, path[0]) ? "./" : "";
  for (const char& c : path) {
    if (absl::ascii_iscntrl(c)) return refuse("a control character");
    if (Has(kNowhere, c) || (is_target && Has(kNotInTarget, c)) ||
        (&c == &path.back() && Has(kNotLast, c))) {
      return refuse(Format("'{}'", c));
    }
    if (c == ' ' || c == '#' || c == ':') word += '\\';
    word.append(c == '$' ? 2 : 1, c);
  }
  if (MatchesOtherFiles(path)) return refuse("'['");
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
