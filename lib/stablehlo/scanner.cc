#include "lib/stablehlo/scanner.h"

#include <fast_float/fast_float.h>

#include <charconv>

namespace hlocc::stablehlo {

void Scanner::SkipBlanksAndComments() {
  while (!AtEnd()) {
    if (*next_ == ' ' || *next_ == '\n' || *next_ == '\t' || *next_ == '\r') {
      ++next_;
    } else if (Rest().starts_with("//")) {
      while (!AtEnd() && *next_ != '\n' && *next_ != '\r') ++next_;
    } else {
      break;
    }
  }
}

Location Scanner::Here() const { return program_->LocationOf(AtEnd() ? Rest() : PeekName(1)); }

void Scanner::Expected(std::string_view what) const {
  constexpr size_t kLongestQuotation = 40;
  if (AtEnd()) Refuse(Here(), "expected {}, but there is nothing more", what);
  if (static_cast<unsigned char>(Peek()) > '~')
    Refuse(Here(), "expected {}, found a character that is not plain ASCII", what);
  Refuse(Here(), "expected {}, found '{}'", what, PeekName(1).substr(0, kLongestQuotation));
}

std::string_view Scanner::Word(std::string_view what) {
  const size_t length = PeekWord().size();
  if (length == 0) Expected(what);
  return Take(length);
}

std::string_view Scanner::Name(char sigil) {
  size_t length = Peek() == sigil ? PeekName(1).size() : 0;
  while (length > 0 && Rest().substr(length).starts_with('-') &&
         !Rest().substr(length).starts_with("->")) {
    length = PeekName(length + 1).size();
  }
  if (length < 2) Expected(Format("a name that starts with '{}'", sigil));
  return Take(length);
}

Scanner::Number Scanner::ParseNumber() {
  Number number{.is_negative = Peek() == '-'};
  const char* digits = next_ + (number.is_negative || Peek() == '+' ? 1 : 0);
  if (digits == end_ || !IsDigit(*digits)) Expected("a number");
  number.is_hex = std::string_view(digits, end_).starts_with("0x");
  auto [end, error] = number.is_hex ? std::from_chars(digits + 2, end_, number.magnitude, 16)
                                    : std::from_chars(digits, end_, number.magnitude);
  number.is_integer = error == std::errc();
  number.real = static_cast<double>(number.magnitude);
  if (number.is_hex && !number.is_integer) Expected("a number of at most 64 bits");
  if (!number.is_hex &&
      (!number.is_integer || (end != end_ && (*end == '.' || (*end | 0x20) == 'e')))) {
    end = fast_float::from_chars(digits, end_, number.real).ptr;
    number.is_integer = false;
  }
  if (number.is_negative) number.real = -number.real;
  number.location = program_->LocationOf(Take(end - next_));
  return number;
}

int64_t Scanner::Int() {
  const Number number = ParseNumber();
  if (!number.is_integer || number.magnitude > INT64_MAX)
    Refuse(number.location, "expected an integer that fits in 64 bits");
  const auto value = static_cast<int64_t>(number.magnitude);
  return number.is_negative ? -value : value;
}

std::string_view Scanner::RawString() {
  if (Peek() != '"') Expected("a string in quotes");
  const std::string_view rest = Rest();
  for (size_t end = 0; (end = rest.find('"', end + 1)) != rest.npos;) {
    const size_t backslashes = end - 1 - rest.find_last_not_of('\\', end - 1);
    if (backslashes % 2 == 0) return Take(end + 1).substr(1, end - 1);
  }
  Refuse(Here(), "this string has no closing quote");
}

void Scanner::SkipBalanced() {
  const Location start = Here();
  int64_t depth = 0;
  do {
    if (AtEnd()) Refuse(start, "this bracket is never closed");
    if (Peek() == '"') {
      RawString();
    } else if (!Accept("->")) {
      const char c = Take(1)[0];
      depth += Contains(std::string_view("<([{"), c) ? 1 : 0;
      depth -= Contains(std::string_view(">)]}"), c) ? 1 : 0;
    }
  } while (depth > 0);
}

}  // namespace hlocc::stablehlo
