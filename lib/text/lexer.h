// Reads the tokens of HLO text on demand.
//
// HLO cannot be cut into tokens without context: `3x3`, `0_1x1_0` and `b01f_01io->b01f` look like
// nothing else, and a backend_config holds another language. So the parser asks for the kind of
// token that it expects, and looks ahead by copying the lexer.
//
// Errors are sticky. The first is kept, the rest of the text then appears empty, and every reader
// returns a harmless value. Parsing code checks ok() only before it relies on what it has read.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "lib/support/status.h"

namespace hlocc {

// How deep tuple shapes, literals, nested operands and inline computations may go, together.
inline constexpr int kMaxNesting = 256;

constexpr bool IsDigit(char c) { return c >= '0' && c <= '9'; }
constexpr bool StartsWord(char c) { return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_'; }
constexpr bool ContinuesWord(char c) { return StartsWord(c) || IsDigit(c) || c == '.' || c == '-'; }

class Lexer {
 public:
  // A zero byte must follow `text`.
  explicit Lexer(std::string_view text, int64_t offset = 0);

  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }
  // The same error, or one that names the stray text that caused it. This reads the text again.
  absl::Status Diagnosis() const;
  void Fail(absl::Status error);
  template <typename... Args>
  void Fail(Location location, fmt::format_string<Args...> format, Args&&... args) {
    Fail(ErrorAt(location, format, std::forward<Args>(args)...));
  }
  // Fails with "expected WHAT, found TOKEN".
  void Expected(std::string_view what);

  // The cursor is always at the start of a token, past blanks and comments.
  bool AtEnd() const { return next_ == end_; }
  char Peek() const { return *next_; }
  std::string_view Rest() const { return {next_, end_}; }
  int64_t offset() const { return next_ - begin_; }
  Location Here() const;                         // The next token.
  Location Of(std::string_view token) const;     // Of a view into the text.
  std::string_view Since(int64_t offset) const;  // Up to the end of the last token read.
  std::string_view Take(size_t length);

  bool Accept(char c) { return *next_ == c && (Take(1), true); }
  bool Accept(std::string_view symbol) {
    return Rest().starts_with(symbol) && (Take(symbol.size()), true);
  }
  void Expect(char c);
  void ExpectEnd();

  std::string_view PeekWord() const { return {next_, word_end_}; }  // Empty if no word is next.
  char PeekAfterWord() const;
  bool AcceptWord(std::string_view word) { return PeekWord() == word && (Take(word.size()), true); }
  std::string_view Word(std::string_view what);
  std::string_view Name(std::string_view what);  // A word, after an optional '%'.
  // A run of the characters of words and numbers, such as `1.5e+3`, `0_1x-1_2` or `b01f_01io`.
  std::string_view PeekAtom() const;

  int64_t Int();
  bool Bool();
  std::string String();  // With its escapes resolved.
  void SkipString();
  // From an opening bracket to its match, passing over strings, and over comments if asked.
  std::string_view Balanced(char open, char close, bool has_comments = true);

  // Reads `open item, item close`, where the list may be empty.
  void List(char open, char close, absl::FunctionRef<void()> item);

  // Counts a level of recursion while it lives, and fails the lexer past kMaxNesting.
  class Nested {
   public:
    explicit Nested(Lexer& lexer);
    Nested(const Nested&) = delete;
    ~Nested() { --lexer_.depth_; }

   private:
    Lexer& lexer_;
  };

 private:
  void MoveTo(const char* p);                 // And on, past blanks and comments.
  const char* CommentEnd(const char* start);  // `start` itself if no comment starts there.
  const char* StringEnd(const char* quote);
  void ExpectedAfterLastToken(std::string_view what);

  const char* begin_;
  const char* end_;
  const char* next_;
  const char* word_end_;  // Of the word at the cursor, which the parser asks about several times.
  const char* last_end_;
  int64_t stop_ = 0;  // The offset of the cursor at the error.
  int depth_ = 0;
  absl::Status status_;
};

// The length of the `{...}` that starts `text`, as Balanced finds it without comments, or 0.
size_t BracedLength(const std::string& text);

}  // namespace hlocc
