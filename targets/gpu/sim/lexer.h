// Cuts PTX into words (with their dots: `ld.global.f32`, `%tid.x`), numbers, strings and marks.
#pragma once

#include <cstdint>
#include <string_view>

namespace hlocc::sim {

class Lexer {
 public:
  struct Number {
    int64_t value;
    int float_bits;  // 32 or 64 if `value` holds the bits of a float.
  };

  // `text` is followed by a NUL.
  explicit Lexer(const char* text) : next_(text) {}

  // Empty at the end, and before the first Next().
  std::string_view token() const { return token_; }
  // Of the last token that was consumed.
  int line() const { return line_; }
  bool AtNumber() const;
  bool AtName() const;
  bool AtDirective() const { return token_.starts_with('.'); }

  std::string_view Next();
  bool Accept(std::string_view token) { return token_ == token && (Next(), true); }
  void Expect(std::string_view token);
  std::string_view ExpectName();
  Number ExpectNumber();  // With its sign.
  int64_t ExpectCount(int64_t limit);
  void SkipLine();  // The one that the last consumed token is on.
  [[noreturn]] void Unexpected(std::string_view wanted);

 private:
  void SkipSpace();

  const char* next_;
  std::string_view token_;
  int line_ = 1, token_line_ = 1;
};

}  // namespace hlocc::sim
