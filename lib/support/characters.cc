#include "lib/support/characters.h"

#include <algorithm>
#include <locale>

#include "lib/support/status.h"

namespace hlocc {
namespace {

struct LookAlike {
  char32_t first;
  char32_t last;
  std::string_view name;
  std::string_view plain;
};

// The first row that has a character describes it.
constexpr LookAlike kLookAlikes[] = {
    {0x0000, 0x0000, "a zero byte", ""},
    {0x000C, 0x000C, "a form feed", ""},
    {0x001A, 0x001A, "Ctrl-Z, which ends a file in DOS", ""},
    {0x001B, 0x001B, "an escape, as in a terminal's colour codes", ""},
    {0x0000, 0x001F, "a control character", ""},
    {0x007F, 0x009F, "a control character", ""},
    {0x00A0, 0x00A0, "a no-break space", " "},
    {0x00AD, 0x00AD, "a soft hyphen", ""},
    {0x00D7, 0x00D7, "a multiplication sign", "x"},
    {0x2000, 0x200A, "a typographic space", " "},
    {0x200B, 0x200B, "a zero-width space", ""},
    {0x200C, 0x200D, "a zero-width joiner or non-joiner", ""},
    {0x200E, 0x200F, "a mark of writing direction", ""},
    {0x2010, 0x2012, "a typographic hyphen", "-"},
    {0x2013, 0x2013, "an en dash", "-"},
    {0x2014, 0x2014, "an em dash", "--"},
    {0x2018, 0x201B, "a curly quote", "'"},
    {0x201C, 0x201F, "a curly quote", "\""},
    {0x2026, 0x2026, "an ellipsis", "..."},
    {0x2028, 0x2029, "a line or paragraph separator", " "},
    {0x202A, 0x202E, "a mark of writing direction", ""},
    {0x202F, 0x202F, "a narrow no-break space", " "},
    {0x2060, 0x206F, "an invisible formatting character", ""},
    {0x2192, 0x2192, "an arrow", "->"},
    {0x2212, 0x2212, "a minus sign", "-"},
    {0x221E, 0x221E, "an infinity sign", "inf"},
    {0x2264, 0x2264, "a less-than-or-equal sign", "<="},
    {0x3000, 0x3000, "an ideographic space", " "},
    {0xFEFF, 0xFEFF, "a byte-order mark", ""},
    {0xFF08, 0xFF08, "a full-width parenthesis", "("},
    {0xFF09, 0xFF09, "a full-width parenthesis", ")"},
    {0xFF0C, 0xFF0C, "a full-width comma", ","},
};

}  // namespace

std::string Character::NameAndAdvice() const {
  if (!is_look_alike) return name;
  if (plain.empty()) return name + "; remove it";
  if (plain == " ") return name + "; write a blank";
  return Format("{}; write {}", name, plain == "'" ? "\"'\"" : Format("'{}'", plain));
}

Character FirstCharacter(std::string_view text) {
  using Decoder = std::codecvt<char32_t, char8_t, std::mbstate_t>;
  const auto* const begin = reinterpret_cast<const char8_t*>(text.data());
  const char8_t* next = begin;
  char32_t code = 0;
  char32_t* written = &code;
  std::mbstate_t state{};
  std::use_facet<Decoder>(std::locale::classic())
      .in(state, begin, begin + text.size(), next, &code, &code + 1, written);
  if (written == &code)
    return {text.substr(0, 1), Format("0x{:02X} (not UTF-8)", static_cast<int>(*begin))};

  const std::string_view bytes = text.substr(0, next - begin);
  const auto* const known = std::ranges::find_if(
      kLookAlikes, [&](const LookAlike& row) { return code >= row.first && code <= row.last; });
  const auto name = [&](std::string_view what) {
    return Format("U+{:04X} ({})", static_cast<uint32_t>(code), what);
  };
  if (known == std::end(kLookAlikes)) return {bytes, name(Format("'{}'", bytes))};
  return {bytes, name(known->name), /*is_look_alike=*/true, known->plain};
}

std::string LookAlikeHint(std::string_view word) {
  for (size_t i = 0; i < word.size(); ++i) {
    if (IsPlainAscii(word[i])) continue;
    const Character character = FirstCharacter(word.substr(i));
    if (character.is_look_alike) return "; it has " + character.NameAndAdvice();
  }
  return "";
}

}  // namespace hlocc
