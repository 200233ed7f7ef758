// Reads the tokens of MLIR text on demand. The cursor is always past blanks and comments.
#pragma once

#include <string_view>

#include "lib/stablehlo/program.h"
#include "lib/text/lexer.h"

namespace hlocc::stablehlo {

class Scanner {
 public:
  struct Number {
    Location location;
    bool is_integer = false;  // And its magnitude fits.
    bool is_hex = false;
    bool is_negative = false;
    uint64_t magnitude = 0;
    double real = 0;
  };

  // `text` is a part of the program's source.
  Scanner(const Program& program, std::string_view text)
      : program_(&program), next_(text.data()), end_(next_ + text.size()) {
    Take(0);
  }

  bool AtEnd() const { return next_ == end_; }
  char Peek() const { return AtEnd() ? '\0' : *next_; }
  std::string_view Rest() const { return {next_, end_}; }
  Location Here() const;  // The next token.
  [[noreturn]] void Expected(std::string_view what) const;

  std::string_view Take(size_t length) {
    const std::string_view token(next_, length);
    next_ += length;
    while (!AtEnd() && *next_ == ' ') ++next_;
    if (!AtEnd() && (*next_ < ' ' || *next_ == '/')) SkipBlanksAndComments();
    return token;
  }

  bool Accept(char c) { return Peek() == c && (Take(1), true); }
  bool Accept(std::string_view symbol) {
    return Rest().starts_with(symbol) && (Take(symbol.size()), true);
  }
  void Expect(char c) {
    if (!Accept(c)) Expected(Format("'{}'", c));
  }
  void Expect(std::string_view symbol) {
    if (!Accept(symbol)) Expected(Format("'{}'", symbol));
  }

  std::string_view PeekWord() const {
    return StartsWord(Peek()) ? PeekName(0) : Rest().substr(0, 0);
  }
  bool AcceptWord(std::string_view word) {
    return Peek() == word[0] && PeekWord() == word && (Take(word.size()), true);
  }
  std::string_view Word(std::string_view what);
  // `%x`, `#loc1`, `^bb0` and the like, with the sigil.
  std::string_view Name(char sigil);

  Number ParseNumber();
  int64_t Int();
  std::string_view RawString();  // Between the quotes, with its escapes.
  // From an opening bracket to its match.
  void SkipBalanced();

  // Reads `open item, item close`, where the list may be empty.
  template <typename Item>
  void List(char open, char close, Item&& item) {
    Expect(open);
    if (Accept(close)) return;
    do {
      item();
    } while (Accept(','));
    if (!Accept(close)) Expected(Format("',' or '{}'", close));
  }

 private:
  // The characters of a name, after `skipped` others.
  std::string_view PeekName(size_t skipped) const {
    const char* end = next_ + skipped;
    while (end != end_ && (StartsWord(*end) || IsDigit(*end) || *end == '.' || *end == '$')) ++end;
    return {next_, end};
  }
  void SkipBlanksAndComments();

  const Program* program_;
  const char* next_;
  const char* end_;
};

}  // namespace hlocc::stablehlo
