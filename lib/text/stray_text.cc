#include "lib/text/stray_text.h"

#include <absl/cleanup/cleanup.h>
#include <regex.h>

#include <algorithm>

#include "lib/support/characters.h"
#include "lib/text/lexer.h"

namespace hlocc {
namespace {

constexpr size_t kLongestEntity = 10;
constexpr size_t kLongestPrefix = 200;

constexpr std::pair<std::string_view, std::string_view> kEntities[] = {
    {"&gt;", "'>'"},  {"&lt;", "'<'"},    {"&quot;", "'\"'"},
    {"&amp;", "'&'"}, {"&#39;", "\"'\""}, {"&nbsp;", "a blank"}};

// How the lines of Abseil's, TensorFlow's, Python's and other logs start: with a level, a date or a
// time, and perhaps more up to a closing bracket.
constexpr char kLogPrefix[] =
    R"(^ *\[?([IWEF][0-9]{4} [0-9]{2}:|[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{2}:[0-9]{2}:[0-9]{2}|)"
    R"((DEBUG|INFO|WARNING|ERROR)(:|]| [^=({]))([^][]*]|[^ ]*))";

size_t LineEnd(std::string_view text, size_t offset) {
  return std::min(text.find_first_of("\r\n", offset), text.size());
}

absl::Status StrayAt(std::string_view text, std::string_view stray, std::string_view what) {
  return ErrorAt({stray.data() - text.data(), static_cast<int32_t>(stray.size())}, "stray {}",
                 what);
}

// Where the string that opens at `quote` closes, or the end of the text.
size_t ClosingQuote(std::string_view text, size_t quote) {
  size_t i = quote + 1;
  while (i < text.size() && text[i] != text[quote]) i += text[i] == '\\' ? 2 : 1;
  return std::min(i, text.size());
}

// The first stray character before `end`.
absl::Status CheckCharacters(std::string_view text, size_t end) {
  size_t curly_quote = text.npos;  // In a string on this line.
  for (size_t i = 0; i < end; ++i) {
    const std::string_view rest = text.substr(i);
    if (rest.starts_with("//")) {
      i = LineEnd(text, i) - 1;
    } else if (rest.starts_with("/*")) {
      i = std::min(text.find("*/", i + 2), end) + 1;
    } else if (rest.starts_with('"')) {
      const std::string_view string = rest.substr(0, ClosingQuote(rest, 0));
      const std::string_view first_line = string.substr(0, LineEnd(string, 0));
      const size_t found = std::min(first_line.find("\u201C"), first_line.find("\u201D"));
      if (found != text.npos) curly_quote = std::min(curly_quote, i + found);
      // A string that outruns its line was meant to end at that quote.
      const bool runs_on = first_line.size() < string.size() || string.size() == rest.size();
      if (runs_on && curly_quote != text.npos) return CheckIsNotStray(text, curly_quote);
      i += string.size();
    } else if (rest.starts_with('\n')) {
      curly_quote = text.npos;
    } else {
      HLOCC_RETURN_IF_ERROR(CheckIsNotStray(text, i));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckForLogPrefix(std::string_view text, size_t offset) {
  const size_t start = text.substr(0, offset).find_last_of("\r\n") + 1;
  const std::string line(
      text.substr(start, std::min(LineEnd(text, start) - start, kLongestPrefix)));
  regex_t pattern;
  if (regcomp(&pattern, kLogPrefix, REG_EXTENDED) != 0) throw std::bad_alloc();
  const absl::Cleanup release = [&] { regfree(&pattern); };
  regmatch_t match;
  if (regexec(&pattern, line.c_str(), 1, &match, 0) != 0) return absl::OkStatus();
  const std::string_view prefix =
      text.substr(start, std::min<size_t>(match.rm_eo, line.find("HloModule")));
  return StrayAt(text, prefix,
                 Format("'{}', the prefix of a log's line; remove it from each line", prefix));
}

// A prompt, a line number or prose, where the parser has not come past the module's header.
absl::Status CheckBeforeHeader(std::string_view text, size_t stop) {
  const Lexer start(text);
  const size_t header = text.find("HloModule ", start.offset());
  if (start.PeekWord() == "HloModule" || header == text.npos || stop > header ||
      text.substr(start.offset(), stop - start.offset()).find_first_of("={") != text.npos) {
    return absl::OkStatus();
  }
  const size_t length =
      std::min({LineEnd(text, start.offset()), text.find("//", start.offset()), header}) -
      start.offset();
  const std::string_view words = start.Rest().substr(0, std::min(length, kLongestPrefix));
  return StrayAt(text, words,
                 Format("'{}' before 'HloModule'; remove it, or start a comment with '//'", words));
}

}  // namespace

absl::Status CheckIsNotStray(std::string_view text, int64_t offset) {
  const std::string_view rest = text.substr(offset);
  if (!IsPlainAscii(rest[0])) {
    const Character character = FirstCharacter(rest);
    return StrayAt(text, character.bytes, "character " + character.NameAndAdvice());
  }
  if (rest[0] != '&') return absl::OkStatus();
  const std::string_view entity = rest.substr(0, rest.substr(0, kLongestEntity).find(';') + 1);
  const auto is_name = [](char c) { return ContinuesWord(c) || c == '#'; };
  if (entity.size() < 4 || !std::ranges::all_of(entity.substr(1, entity.size() - 2), is_name))
    return absl::OkStatus();
  std::string_view plain = "the character itself";
  for (const auto& [name, meaning] : kEntities) {
    if (name == entity) plain = meaning;
  }
  return StrayAt(text, entity, Format("'{}', an escape from HTML; write {}", entity, plain));
}

absl::Status BlameStrayText(std::string_view text, int64_t stop, absl::Status error) {
  const int64_t place = std::clamp<int64_t>(LocationOf(error).offset, 0, std::ssize(text));
  HLOCC_RETURN_IF_ERROR(CheckForLogPrefix(text, place));
  HLOCC_RETURN_IF_ERROR(CheckCharacters(text, LineEnd(text, std::max(place, stop))));
  HLOCC_RETURN_IF_ERROR(CheckForLogPrefix(text, stop));
  HLOCC_RETURN_IF_ERROR(CheckBeforeHeader(text, stop));
  return error;
}

}  // namespace hlocc
