#include "lib/text/markdown.h"

#include <absl/strings/match.h>

#include <algorithm>

#include "lib/ir/element_type.h"
#include "lib/support/remedy.h"
#include "lib/text/lexer.h"

namespace hlocc {
namespace {

constexpr size_t kShortestFence = 3;
constexpr size_t kBytesExamined = 1 << 16;

struct Block {
  std::string_view language;
  std::string_view code;
};

std::string_view Trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

// Without a header, only names and punctuation come before the first shape: `add { a = f32[]`.
bool StartsModule(Lexer lexer) {
  if (lexer.PeekWord() == "HloModule" || lexer.PeekWord() == "ENTRY") return true;
  for (bool defines = false; lexer.ok();) {
    lexer.AcceptWord("ROOT");
    lexer.Accept('%');
    const std::string_view word = lexer.PeekWord();
    if (word.empty()) return false;
    lexer.Take(word.size());
    if (lexer.Peek() == '[') return defines && FindElementType(word).has_value();
    const int64_t after_word = lexer.offset();
    while (std::string_view("={(").find(lexer.Peek()) != word.npos) {
      defines = true;
      lexer.Take(1);
    }
    if (lexer.offset() == after_word && !lexer.Accept(':')) return false;
  }
  return false;
}

bool StartsModule(std::string_view code) {
  const std::string start(code.substr(0, kBytesExamined));
  return StartsModule(Lexer(start));
}

// Chat programs, unlike CommonMark, also take code on the lines of the fences. A block that is
// never closed runs to the end. There are none if a module stands among the prose.
std::vector<Block> FindBlocks(std::string_view text) {
  std::vector<Block> blocks;
  std::string_view fence;  // Of the block that is open.
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find_first_of("\r\n", start), text.size());
    std::string_view line = Trimmed(text.substr(start, end - start));
    if (fence.empty()) {
      if (line.starts_with("ENTRY ") && line.ends_with('{')) return {};
      if (!line.starts_with('`') && !line.starts_with('~')) continue;
      const size_t length = std::min(line.find_first_not_of(line[0]), line.size());
      if (length < kShortestFence) continue;
      fence = line.substr(0, length);
      line.remove_prefix(length);
      const bool is_code = StartsModule(line) || line.ends_with(fence);
      blocks.push_back(
          {is_code ? "" : Trimmed(line), text.substr(is_code ? line.data() - text.data() : end)});
      if (!is_code) continue;
    }
    if (!line.ends_with(fence)) continue;
    const char* const code_end = line.data() + (line.find_last_not_of(fence[0]) + 1);
    blocks.back().code = {blocks.back().code.data(), code_end};
    fence = {};
  }
  return blocks;
}

// People mark HLO as any language that colours it well, so the code itself counts for most.
int Likeness(const Block& block) {
  const std::string_view code = block.code;
  if (StartsModule(code) || absl::EqualsIgnoreCase(std::string(block.language), "hlo")) return 3;
  const auto has = [&](std::string_view part) { return code.find(part) != code.npos; };
  if (!has(" parameter(") && !has(" constant(") && !has("ROOT ")) return 0;
  return has(": error: ") || has("HloModule") ? 1 : 2;  // A message or a program that quotes HLO.
}

}  // namespace

std::vector<std::string_view> FencedModules(std::string_view text) {
  const Lexer lexer(text);
  if (!lexer.ok() || StartsModule(lexer)) return {};
  std::vector<std::string_view> modules;
  int best = 0;
  for (const Block& block : FindBlocks(lexer.Rest())) {  // Past any comments.
    const int likeness = Likeness(block);
    if (likeness > best) modules.clear();
    if (likeness >= best) modules.push_back(block.code);
    best = std::max(best, likeness);
  }
  return modules;
}

absl::StatusOr<std::shared_ptr<const SourceFile>> WithoutMarkdown(const SourceFile& source) {
  const std::vector<std::string_view> blocks = FencedModules(source.text());
  if (blocks.empty()) return nullptr;
  if (blocks.size() > 1) {
    return WithRemedy(Remedy::kSplitAtBlocks,
                      ErrorAt(Lexer(source.text(), blocks[1].data() - source.text().data()).Here(),
                              "a second block of code starts here; keep one"));
  }
  const std::string_view block = blocks[0];
  std::string text(source.text().data(), block.data());
  std::ranges::replace_if(text, [](char c) { return c != '\n'; }, ' ');
  return std::make_shared<const SourceFile>(source.name(), text.append(block),
                                            source.PositionOf(0).line);
}

}  // namespace hlocc
