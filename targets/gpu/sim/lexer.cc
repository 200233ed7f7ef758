#include "targets/gpu/sim/lexer.h"

#include <bit>
#include <charconv>
#include <cstring>
#include <utility>

#include "targets/gpu/sim/error.h"

namespace hlocc::sim {
namespace {

bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool StartsName(char c) {
  return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '$' || c == '%';
}
bool InWord(char c) { return StartsName(c) || IsDigit(c) || c == '.'; }

template <typename T, typename... Base>
T ParseAll(std::string_view digits, Base... base) {
  T value = 0;
  const char* end = digits.data() + digits.size();
  const auto result = std::from_chars(digits.data(), end, value, base...);
  if (result.ec != std::errc() || result.ptr != end) Reject("bad number '{}'", digits);
  return value;
}

Lexer::Number ParseNumber(std::string_view text) {
  auto integer = [](std::string_view digits, int base) -> int64_t {
    return ParseAll<uint64_t>(digits, base);
  };
  if (text.ends_with('U')) text.remove_suffix(1);
  if (text.size() > 2 && text[0] == '0') {
    const char kind = static_cast<char>(text[1] | 32);
    if (kind == 'x') return {integer(text.substr(2), 16), 0};
    if (kind == 'b') return {integer(text.substr(2), 2), 0};
    if (kind == 'f' && text.size() == 10) return {integer(text.substr(2), 16), 32};
    if (kind == 'd' && text.size() == 18) return {integer(text.substr(2), 16), 64};
  }
  if (text.find('.') != text.npos) return {std::bit_cast<int64_t>(ParseAll<double>(text)), 64};
  return {integer(text, text[0] == '0' ? 8 : 10), 0};
}

}  // namespace

bool Lexer::AtNumber() const { return !token_.empty() && (IsDigit(token_[0]) || token_ == "-"); }
bool Lexer::AtName() const { return !token_.empty() && StartsName(token_[0]); }

void Lexer::SkipSpace() {
  for (;;) {
    if (*next_ == ' ' || *next_ == '\t' || *next_ == '\r' || *next_ == '\n') {
      token_line_ += *next_++ == '\n';
    } else if (next_[0] == '/' && next_[1] == '/') {
      next_ += std::strcspn(next_, "\n");
    } else if (next_[0] == '/' && next_[1] == '*') {
      const char* end = std::strstr(next_ + 2, "*/");
      if (end == nullptr) Reject("a comment does not end");
      while (next_ < end + 2) token_line_ += *next_++ == '\n';
    } else {
      return;
    }
  }
}

std::string_view Lexer::Next() {
  line_ = token_line_;
  SkipSpace();
  const char* start = next_;
  if (InWord(*next_)) {
    for (;;) {
      while (InWord(*next_)) ++next_;
      if (next_[0] != ':' || next_[1] != ':') break;
      next_ += 2;
    }
  } else if (*next_ == '"') {
    next_ += 1 + std::strcspn(next_ + 1, "\"\n");
    if (*next_ != '"') Reject("a string does not end");
    ++next_;
  } else if (*next_ != '\0') {
    ++next_;
  }
  return std::exchange(token_, std::string_view(start, next_ - start));
}

void Lexer::Unexpected(std::string_view wanted) {
  line_ = token_line_;
  if (token_.empty()) Reject("expected {}, but the text ends", wanted);
  Reject("expected {}, not '{}'", wanted, token_);
}

void Lexer::Expect(std::string_view token) {
  if (!Accept(token)) Unexpected(Format("'{}'", token));
}

std::string_view Lexer::ExpectName() {
  if (!AtName()) Unexpected("a name");
  return Next();
}

Lexer::Number Lexer::ExpectNumber() {
  const bool negative = Accept("-");
  if (token_.empty() || !IsDigit(token_[0])) Unexpected("a number");
  Number number = ParseNumber(Next());
  if (negative && number.float_bits) number.value ^= uint64_t{1} << (number.float_bits - 1);
  if (negative && !number.float_bits) number.value = -static_cast<uint64_t>(number.value);
  return number;
}

int64_t Lexer::ExpectCount(int64_t limit) {
  const Number number = ExpectNumber();
  if (number.float_bits || number.value < 0 || number.value > limit) {
    Reject("expected a whole number up to {}", limit);
  }
  return number.value;
}

void Lexer::SkipLine() {
  while (!token_.empty() && token_line_ == line_) Next();
}

}  // namespace hlocc::sim
