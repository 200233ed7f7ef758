#include "lib/text/metadata_text.h"

#include <absl/strings/escaping.h>

#include "lib/text/attribute_parser.h"

namespace hlocc {
namespace {

constexpr std::pair<std::string_view, std::string Provenance::*> kStrings[] = {
    {"op_type", &Provenance::op_type},
    {"op_name", &Provenance::op_name},
    {"source_file", &Provenance::file}};

constexpr std::pair<std::string_view, int64_t Provenance::*> kNumbers[] = {
    {"source_line", &Provenance::line},
    {"source_end_line", &Provenance::end_line},
    {"source_column", &Provenance::column},
    {"source_end_column", &Provenance::end_column},
    {"stack_frame_id", &Provenance::stack_frame}};

// Metadata is only a note, so a value that cannot be read is kept as it is written.
void ParseField(Lexer& lexer, std::string_view key, Provenance& provenance) {
  const auto read = [&](const auto& fields, auto parse) {
    for (const auto& [name, member] : fields) {
      if (name != key) continue;
      Lexer ahead = lexer;
      auto value = parse(ahead);
      if (!ahead.ok()) return false;
      provenance.*member = std::move(value);
      lexer = ahead;
      return true;
    }
    return false;
  };
  if (read(kStrings, [](Lexer& ahead) { return ahead.String(); }) ||
      read(kNumbers, [](Lexer& ahead) { return ahead.Int(); })) {
    return;
  }
  const int64_t start = lexer.offset();
  SkipValue(lexer);
  if (key == "preserve_layout") return;  // XLA no longer reads it.
  provenance.other_fields.emplace_back(key, lexer.Since(start));
}

}  // namespace

Provenance ParseMetadata(Lexer& lexer) {
  Provenance provenance;
  ParseFields(lexer, [&](std::string_view key) { ParseField(lexer, key, provenance); });
  if (!lexer.ok()) provenance = {};
  return provenance;
}

void AppendMetadata(std::string& out, const Provenance& provenance) {
  std::string_view separator;
  const auto field = [&](std::string_view name) -> std::string& {
    return out.append(std::exchange(separator, " ")).append(name).append("=");
  };
  out += '{';
  for (const auto& [name, member] : kStrings) {
    const std::string& text = provenance.*member;
    if (!text.empty()) field(name).append("\"").append(absl::CEscape(text)).append("\"");
  }
  for (const auto& [name, member] : kNumbers) {
    if (provenance.*member != 0) field(name).append(std::to_string(provenance.*member));
  }
  for (const auto& [name, text] : provenance.other_fields) field(name).append(text);
  out += '}';
}

Shared<Provenance> MetadataParser::Parse(Lexer& lexer) {
  // The first brace is nearly always the last. Where it is not, no known text ends there.
  const std::string_view likely = lexer.Rest().substr(0, lexer.Rest().find('}') + 1);
  if (const auto found = known_.find(likely); found != known_.end()) {
    lexer.Take(likely.size());
    return found->second;
  }
  const int64_t start = lexer.offset();
  Shared<Provenance> provenance = ParseMetadata(lexer);
  if (lexer.ok()) known_.emplace(lexer.Since(start), provenance);
  return provenance;
}

// The instruction is over at a `name =` that no comma precedes.
bool SeekMetadata(Lexer& lexer) {
  for (bool after_comma = true; !lexer.AtEnd();) {
    const std::string_view word = lexer.PeekWord();
    if (!word.empty() && lexer.PeekAfterWord() == '=') {
      if (!after_comma) return false;
      lexer.Take(word.size());
      lexer.Expect('=');
      if (word == "metadata") return true;
    }
    after_comma = lexer.Peek() == ',';
    if (lexer.Peek() == '{' || lexer.Peek() == '"' || !lexer.PeekAtom().empty()) {
      SkipValue(lexer);
    } else {
      lexer.Take(1);
    }
  }
  return false;
}

}  // namespace hlocc
