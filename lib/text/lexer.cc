#include "lib/text/lexer.h"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "lib/support/characters.h"
#include "lib/text/stray_text.h"

namespace hlocc {
namespace {

constexpr size_t kLongestQuotation = 40;

enum CharClass : uint8_t { kBlank = 1, kWordStart = 2, kWordPart = 4 };

constexpr auto kCharClasses = [] {
  std::array<uint8_t, 256> classes = {};
  for (char c = 0; c < 127; ++c) {
    classes[c] = (c == ' ' || c == '\n' || c == '\t' || c == '\r' ? kBlank : 0) |
                 (StartsWord(c) ? kWordStart : 0) | (ContinuesWord(c) ? kWordPart : 0);
  }
  return classes;
}();

bool Is(CharClass char_class, unsigned char c) { return (kCharClasses[c] & char_class) != 0; }

// Advice for what people bring from other languages and from other programs.
std::string_view HintFor(std::string_view rest) {
  if (rest.starts_with(';')) return "; instructions do not end in ';'";
  if (rest.starts_with('#')) return "; comments start with '//'";
  if (rest.starts_with('`')) return "; a Markdown fence needs a line of ``` on each side";
  if (rest.starts_with("\\n")) return "; this is a string's repr, so print the string instead";
  return "";
}

}  // namespace

Lexer::Lexer(std::string_view text, int64_t offset)
    : begin_(text.data()),
      end_(begin_ + text.size()),
      next_(begin_ + offset),
      last_end_(begin_ + offset) {
  MoveTo(last_end_);
}

void Lexer::Fail(absl::Status error) {
  if (ok()) stop_ = offset();
  status_.Update(std::move(error));
  if (!ok()) next_ = word_end_ = last_end_ = end_;
}

absl::Status Lexer::Diagnosis() const {
  return ok() ? status_ : BlameStrayText({begin_, end_}, stop_, status_);
}

void Lexer::Expected(std::string_view what) {
  if (!ok()) return;
  if (AtEnd()) return Fail(Here(), "expected {}, but the text ends here", what);
  Fail(Here(), "expected {}, found '{}'{}", what,
       Rest().substr(0, std::min<size_t>(Here().length, kLongestQuotation)), HintFor(Rest()));
}

// A missing bracket belongs at the end of its line, not at the start of the next.
void Lexer::ExpectedAfterLastToken(std::string_view what) {
  if (AtEnd() || std::find(last_end_, next_, '\n') == next_) return Expected(what);
  Fail(Location{last_end_ - begin_, 1}, "expected {} before the end of the line", what);
}

Location Lexer::Here() const {
  if (AtEnd()) return {last_end_ - begin_, 1};
  if (const std::string_view atom = PeekAtom(); !atom.empty()) return Of(atom);
  const char* end = next_ + 1;
  while (Peek() == '%' ? ContinuesWord(*end) : (*end & 0xC0) == 0x80) ++end;
  return Of({next_, end});
}

Location Lexer::Of(std::string_view token) const {
  return {token.data() - begin_, static_cast<int32_t>(std::min<size_t>(token.size(), INT32_MAX))};
}

std::string_view Lexer::Since(int64_t offset) const {
  return {begin_ + offset, std::max(begin_ + offset, last_end_)};
}

std::string_view Lexer::Take(size_t length) {
  if (!ok()) return Rest();
  const std::string_view token = Rest().substr(0, length);
  last_end_ = next_ + token.size();
  MoveTo(last_end_);
  return token;
}

void Lexer::MoveTo(const char* p) {
  do {
    while (Is(kBlank, *p)) ++p;
    next_ = p;
  } while (*p == '/' && (p = CommentEnd(p)) != next_ && ok());
  if (Is(kWordStart, *p)) {
    while (Is(kWordPart, *p)) ++p;
  }
  word_end_ = p;
}

const char* Lexer::CommentEnd(const char* start) {
  if (start[1] != '/' && start[1] != '*') return start;
  const std::string_view body(start + 2, end_);
  if (start[1] == '/') return body.data() + std::min(body.find_first_of("\r\n"), body.size());
  if (const size_t close = body.find("*/"); close != body.npos) return body.data() + close + 2;
  Fail(Of({start, 2}), "this comment has no closing '*/'");
  return end_;
}

const char* Lexer::StringEnd(const char* quote) {
  const char* p = quote;
  while ((p = static_cast<const char*>(std::memchr(p + 1, *quote, end_ - p - 1))) != nullptr) {
    const char* backslash = p;
    while (backslash[-1] == '\\') --backslash;
    if ((p - backslash) % 2 == 0) return p + 1;
  }
  Fail(Of({quote, 1}), "this string has no closing quote");
  return end_;
}

void Lexer::Expect(char c) {
  if (!Accept(c) && ok()) ExpectedAfterLastToken(Format("'{}'", c));
}

void Lexer::ExpectEnd() {
  if (!AtEnd()) Expected("the end of the text");
}

char Lexer::PeekAfterWord() const {
  const char* p = word_end_;
  while (Is(kBlank, *p)) ++p;
  if (*p != '/') return *p;
  Lexer ahead = *this;
  ahead.MoveTo(p);
  return ahead.Peek();
}

std::string_view Lexer::Word(std::string_view what) {
  const std::string_view word = PeekWord();
  if (word.empty()) Expected(what);
  return Take(word.size());
}

std::string_view Lexer::Name(std::string_view what) {
  if (Peek() == '%' && StartsWord(next_[1])) MoveTo(next_ + 1);
  return Word(what);
}

std::string_view Lexer::PeekAtom() const {
  const char* end = next_;
  while ((ContinuesWord(*end) && !(*end == '-' && end[1] == '>')) ||
         (end != next_ && (*end == '+' || *end == '?'))) {
    ++end;
  }
  return {next_, end};
}

int64_t Lexer::Int() {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(next_, end_, value);
  if (error == std::errc::result_out_of_range) {
    Fail(Here(), "this number does not fit in 64 bits");
  } else if (error != std::errc() || ContinuesWord(*end)) {
    Expected("an integer");
  }
  Take(end - next_);
  return value;
}

bool Lexer::Bool() {
  if (AcceptWord("true")) return true;
  if (!AcceptWord("false")) Expected("true or false");
  return false;
}

void Lexer::SkipString() {
  if (Peek() != '"' && Peek() != '\'') return Expected("a string in quotes");
  const char* end = StringEnd(next_);
  Take(end - next_);
}

std::string Lexer::String() {
  const int64_t start = offset();
  SkipString();
  if (!ok()) return "";
  const std::string_view quoted = Since(start);
  if (quoted.find('\\') == quoted.npos) return std::string(quoted.substr(1, quoted.size() - 2));
  std::string value, error;
  if (!absl::CUnescape({quoted.data() + 1, quoted.size() - 2}, &value, &error)) {
    Fail(Of(quoted), "bad escape in this string: {}", error);
  }
  return value;
}

std::string_view Lexer::Balanced(char open, char close, bool has_comments) {
  if (Peek() != open) Expect(open);
  int64_t depth = 0;
  bool in_single_quotes = false;
  for (const char* p = next_; p != end_;) {
    if (*p == '"') {
      p = StringEnd(p);
    } else if (*p == '/' && has_comments) {
      p = std::max(p + 1, CommentEnd(p));
    } else if ((!IsPlainAscii(*p) || *p == '&') && !in_single_quotes) {
      Fail(CheckIsNotStray({begin_, end_}, p++ - begin_));
      if (!ok()) break;
    } else {
      in_single_quotes ^= *p == '\'';
      depth += (*p == open ? 1 : 0) - (*p == close ? 1 : 0);
      ++p;
      if (depth == 0) return Take(p - next_);
    }
  }
  Fail(Here(), "this '{}' has no closing '{}'", open, close);
  return Rest();
}

void Lexer::List(char open, char close, absl::FunctionRef<void()> item) {
  Expect(open);
  if (!ok() || Accept(close)) return;
  do {
    item();
  } while (Accept(','));
  if (!Accept(close) && ok()) ExpectedAfterLastToken(Format("',' or '{}'", close));
}

Lexer::Nested::Nested(Lexer& lexer) : lexer_(lexer) {
  if (++lexer.depth_ > kMaxNesting) {
    lexer.Fail(
        LimitErrorAt(lexer.Here(), "the text nests deeper than the limit of {}", kMaxNesting));
  }
}

size_t BracedLength(const std::string& text) {
  return text.starts_with('{') ? Lexer(text).Balanced('{', '}', /*has_comments=*/false).size() : 0;
}

}  // namespace hlocc
