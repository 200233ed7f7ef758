#include "lib/text/foreign_formats.h"

#include <algorithm>

#include "lib/support/remedy.h"
#include "lib/text/lexer.h"

namespace hlocc {
namespace {

constexpr size_t kBytesExamined = 4096;

// A path as one word of a shell command.
std::string ShellWord(const std::string& path) {
  const bool plain = std::ranges::all_of(path, [](char c) { return ContinuesWord(c) || c == '/'; });
  std::string word = path.starts_with('-') ? "./" : "";
  for (char c : path) word += c == '\'' ? R"('\'')" : std::string(1, c);
  return plain ? word : '\'' + word + '\'';
}

// One control character is only a stray one, and some are common in text.
bool IsBinary(std::string_view text) {
  const auto is_control = [](unsigned char c) {
    return c < ' ' && std::string_view("\t\n\r\f\x1A\x1B").find(c) == std::string_view::npos;
  };
  return std::ranges::count_if(text.substr(0, kBytesExamined), is_control) > 1;
}

// Such a text parses, but all of its mistakes would be shown on one long line.
absl::Status ExplainLineEnds(std::string_view text, const std::string& path) {
  if (text.find('\n') != text.npos || std::ranges::count(text, '\r') < 2) return absl::OkStatus();
  return ErrorAt({0, 1},
                 "this text has a mistake, and lines that end in a carriage return alone\n"
                 "To see where the mistake is, convert it first:\n"
                 "  tr '\\r' '\\n' < {} > model.hlo",
                 path);
}

}  // namespace

absl::Status ExplainForeignFormat(const SourceFile& source) {
  const std::string_view text = source.text();
  const std::string path = source.name() == "<stdin>" ? "FILE" : ShellWord(source.name());
  const auto mistaken = [](std::string_view format, std::string_view advice) {
    return ErrorAt({0, 1}, "this is {}, not HLO text\n{}", format, advice);
  };
  if (Lexer(text).PeekWord() == "HloModule") return ExplainLineEnds(text, path);
  if (text.starts_with("\x1F\x8B")) {
    return mistaken("a gzip file", Format("Unpack it first:\n  gzip -dc {} > model.hlo", path));
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return mistaken("UTF-16",
                    Format("Convert it first:\n  iconv -f UTF-16 -t UTF-8 {} > model.hlo", path));
  }
  if (text.starts_with("\x93NUMPY") || text.starts_with("PK\3\4")) {
    return WithRemedy(Remedy::kGiveAsData, mistaken("a NumPy file or an archive", ""));
  }
  if (text.starts_with("{ lambda")) {
    return mistaken("a jaxpr",
                    "Export the function with:\n"
                    "  jax.jit(f, keep_unused=True).lower(*args).as_text()");
  }
  if ((text.starts_with('\'') || text.starts_with('"')) && text.find("\\n") < text.find('\n'))
    return mistaken("a string in quotes, with its escapes", "Print the string, and copy that.");
  if (!IsBinary(text)) return ExplainLineEnds(text, path);
  return mistaken("binary data", "");
}

}  // namespace hlocc
