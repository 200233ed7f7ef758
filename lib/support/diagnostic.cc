#include "lib/support/diagnostic.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <numeric>
#include <vector>

namespace hlocc {
namespace {

// Lines reach megabytes, so only this many bytes on each side of the caret are shown.
constexpr int64_t kBytesBefore = 100;
constexpr int64_t kBytesAfter = 140;

constexpr std::string_view kBold = "1";
constexpr std::string_view kGreen = "1;32";

struct SeverityStyle {
  std::string_view label;
  std::string_view color;
};
constexpr SeverityStyle kSeverities[] = {
    {"error:", "1;31"}, {"warning:", "1;35"}, {"note:", "1;36"}};

std::string Paint(std::string_view text, std::string_view style, bool color) {
  return color ? Format("\x1b[{}m{}\x1b[0m", style, text) : std::string(text);
}

// The nearest position at or before `i` that is not inside a character.
int64_t CharacterStart(std::string_view text, int64_t i) {
  while (i > 0 && i < std::ssize(text) && (text[i] & 0xC0) == 0x80) --i;
  return i;
}

std::string Excerpt(const SourceFile& source, Location location, bool color) {
  const std::string_view line = source.LineAt(location.offset);
  const int64_t caret =
      std::min<int64_t>(source.text().data() + location.offset - line.data(), std::ssize(line));
  const int64_t begin = CharacterStart(line, std::max<int64_t>(0, caret - kBytesBefore));
  const int64_t end = CharacterStart(line, std::min(std::ssize(line), caret + kBytesAfter));
  const std::string before =
      (begin > 0 ? "..." : "") + Printable(line.substr(begin, caret - begin));
  const std::string_view after = line.substr(caret, std::max(end, caret) - caret);

  std::string indent;
  for (char c : before) {
    if ((c & 0xC0) != 0x80) indent += c == '\t' ? '\t' : ' ';
  }
  const int64_t width = std::max<int64_t>(1, CountCharacters(after.substr(0, location.length)));
  return Format("{}{}{}\n{}{}\n", before, Printable(after), end < std::ssize(line) ? "..." : "",
                indent, Paint('^' + std::string(width - 1, '~'), kGreen, color));
}

// Insertions, deletions, replacements and swaps of neighbours. Case is free, and '_' equals '-'.
int64_t EditDistance(std::string_view a, std::string_view b) {
  const auto same = [](unsigned char x, unsigned char y) {
    return std::tolower(x == '_' ? '-' : x) == std::tolower(y == '_' ? '-' : y);
  };
  std::vector<int64_t> older(b.size() + 1), previous(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(previous);
    previous.swap(row);
    row[0] = static_cast<int64_t>(i);
    for (size_t j = 1; j <= b.size(); ++j) {
      const int64_t replace = previous[j - 1] + (same(a[i - 1], b[j - 1]) ? 0 : 1);
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, replace});
      if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1])) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string RenderDiagnostic(const absl::Status& status, const SourceFile* source, bool color,
                             Severity severity) {
  const Location location = LocationOf(status);
  const bool located =
      source != nullptr && location.known() && location.offset <= std::ssize(source->text());
  std::string place = source == nullptr ? "hlocc:" : Printable(source->name()) + ':';
  const bool is_in_text = located && !source->is_binary();
  if (located && !is_in_text) place += Format("{:#x}:", location.offset);
  if (is_in_text) {
    const SourceFile::Position position = source->PositionOf(location.offset);
    place += Format("{}:{}:", position.line, position.column);
  }
  const std::string message = Printable(MessageOf(status));
  const size_t first_line = std::min(message.find('\n'), message.size());
  const SeverityStyle& style = kSeverities[static_cast<int>(severity)];
  std::string text =
      Format("{} {} {}\n", Paint(place, kBold, color), Paint(style.label, style.color, color),
             Paint(message.substr(0, first_line), kBold, color));
  if (is_in_text) text += Excerpt(*source, location, color);
  if (first_line + 1 < message.size()) text += message.substr(first_line + 1) + '\n';
  return text;
}

bool ShouldUseColor(std::FILE* stream) {
  const char* no_color = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return isatty(fileno(stream)) != 0 && (no_color == nullptr || *no_color == '\0') &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

std::string DidYouMean(std::string_view name, std::span<const std::string_view> candidates) {
  constexpr int64_t kLongestName = 200;
  if (std::ssize(name) > kLongestName) return "";
  std::string_view best;
  int64_t least = (std::ssize(name) + 1) / 3 + 1;
  for (std::string_view candidate : candidates) {
    if (std::abs(std::ssize(candidate) - std::ssize(name)) >= least) continue;
    if (const int64_t distance = EditDistance(name, candidate); distance < least) {
      least = distance;
      best = candidate;
    }
  }
  // Failing a slip of the finger, an abbreviation: the shortest candidate that starts with `name`.
  if (best.empty() && name.size() >= 3) {
    for (std::string_view candidate : candidates) {
      if (candidate.starts_with(name) && (best.empty() || candidate.size() < best.size())) {
        best = candidate;
      }
    }
  }
  return best.empty() ? "" : Format("; did you mean '{}'?", best);
}

std::string Printable(std::string_view text) {
  std::string printable(text);
  for (char& c : printable) {
    if (std::iscntrl(static_cast<unsigned char>(c)) != 0 && c != '\t' && c != '\n') c = '?';
  }
  return printable;
}

}  // namespace hlocc
