// Names the characters that word processors, chat programs and web pages put into text. They look
// like ASCII or like nothing, so a message that only quoted one would not help.
#pragma once

#include <string>
#include <string_view>

namespace hlocc {

struct Character {
  std::string_view bytes;
  std::string name;            // "U+2212 (a minus sign)".
  bool is_look_alike = false;  // Of `plain`.
  std::string_view plain;      // What was probably meant: "-", " ", or nothing.

  // "U+2212 (a minus sign); write '-'".
  std::string NameAndAdvice() const;
};

constexpr bool IsPlainAscii(char c) {
  return (c >= ' ' && c <= '~') || c == '\n' || c == '\t' || c == '\r';
}

// The first character of `text`, which is not empty, or its first byte if that is not UTF-8.
Character FirstCharacter(std::string_view text);

// For a word that was not found or not understood: "; it has U+2013 (an en dash); write '-'", or
// "".
std::string LookAlikeHint(std::string_view word);

}  // namespace hlocc
