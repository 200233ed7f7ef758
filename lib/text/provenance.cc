#include "lib/text/provenance.h"

#include "lib/text/attribute_parser.h"
#include "lib/text/header_parser.h"
#include "lib/text/lexer.h"
#include "lib/text/markdown.h"

namespace hlocc {
namespace {

// The row with `id`, or an empty one. Nothing has checked the ids.
template <typename Row>
Row RowOf(const std::vector<Row>& table, int64_t id) {
  return id >= 1 && id <= std::ssize(table) ? table[id - 1] : Row();
}

int64_t FieldOf(const StackTables::Row& row, std::string_view key) {
  const auto found = std::ranges::find(row, key, &StackTables::Row::value_type::first);
  return found == row.end() ? 0 : found->second;
}

Provenance ReadMetadata(Lexer lexer, const StackTables* tables) {
  Provenance provenance;
  int64_t frame = 0;
  ParseFields(lexer, [&](std::string_view key) {
    if (key == "op_name") {
      provenance.op_name = lexer.String();
    } else if (key == "source_file") {
      provenance.file = lexer.String();
    } else if (key == "source_line") {
      provenance.line = lexer.Int();
    } else if (key == "stack_frame_id") {
      frame = lexer.Int();
    } else {
      SkipValue(lexer);
    }
  });
  if (provenance.file.empty() && tables != nullptr) {
    const StackTables::Row place = RowOf(
        tables->file_locations, FieldOf(RowOf(tables->stack_frames, frame), "file_location_id"));
    provenance.file = RowOf(tables->file_names, FieldOf(place, "file_name_id"));
    provenance.line = FieldOf(place, "line");
  }
  return provenance;
}

// Moves from inside an instruction to the value of its metadata, if it has any. The instruction
// is over at a `name =` that no comma precedes.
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

Provenance ProvenanceAt(const SourceFile& source, int64_t offset) {
  Lexer lexer(source.text(), offset);
  if (!SeekMetadata(lexer)) return {};
  Lexer start(source.text());
  for (std::string_view block : FencedModules(source.text())) {
    const int64_t begin = block.data() - source.text().data();
    if (begin <= offset && offset < begin + std::ssize(block)) start = Lexer(source.text(), begin);
  }
  ModuleHeader header;
  ParseHeader(start, header);
  return ReadMetadata(lexer, header.stack_tables.get());
}

}  // namespace

std::string Provenance::FileAndLine() const {
  return file.empty() || line <= 0 ? file : Format("{}:{}", file, line);
}

Provenance ProvenanceOf(const Instruction& inst) {
  if (!inst.Has(attr::kMetadata)) return {};
  const Computation* parent = inst.parent();
  return ReadMetadata(Lexer(inst.Get(attr::kMetadata)),
                      parent != nullptr ? parent->parent()->header.stack_tables.get() : nullptr);
}

std::string SourceLineOf(const Instruction& inst) {
  std::string line = ProvenanceOf(inst).FileAndLine();
  const SourceFile* source = inst.parent()->parent()->header.source.get();
  if (!line.empty() || source == nullptr || !inst.location().known()) return line;
  return Format("{}:{}", source->name(), source->PositionOf(inst.location().offset).line);
}

std::string ExplainError(const absl::Status& status, const SourceFile* source, bool color,
                         Severity severity) {
  std::string text = RenderDiagnostic(status, source, color, severity);
  const Location location = LocationOf(status);
  if (source == nullptr || !location.known() || location.offset > std::ssize(source->text()))
    return text;
  const Provenance provenance = ProvenanceAt(*source, location.offset);
  const std::string place = provenance.FileAndLine();
  if (place.empty() && provenance.op_name.empty()) return text;
  const std::string op = provenance.op_name.empty() ? "" : Format(" '{}'", provenance.op_name);
  const absl::Status note =
      Error("exported from{}{}{}", op, op.empty() || place.empty() ? "" : " at",
            place.empty() ? "" : ' ' + place);
  return text + RenderDiagnostic(note, source, color, Severity::kNote);
}

}  // namespace hlocc
