#include "lib/text/provenance.h"

#include <algorithm>

namespace hlocc {

Provenance ProvenanceOf(const Instruction& inst) {
  const Computation* parent = inst.parent();
  return inst.Get(attr::kMetadata)
      ->Resolved(parent != nullptr ? parent->parent()->header.stack_tables.get() : nullptr);
}

std::string SourceLineOf(const Instruction& inst) {
  std::string line = ProvenanceOf(inst).FileAndLine();
  const SourceFile* source = inst.parent()->parent()->header.source.get();
  if (!line.empty() || source == nullptr || !inst.location().known()) return line;
  if (source->is_binary()) return Format("{}:{:#x}", source->name(), inst.location().offset);
  return Format("{}:{}", source->name(), source->PositionOf(inst.location().offset).line);
}

void ProvenanceTable::Add(int64_t begin, int64_t end, Shared<Provenance> provenance) {
  rows_.push_back({begin, end, std::move(provenance)});
}

std::string ProvenanceTable::Describe(int64_t offset) const {
  const auto row = std::ranges::find_if(
      rows_, [&](const Row& r) { return r.begin <= offset && offset < r.end; });
  if (row == rows_.end()) return "";
  const Provenance provenance = row->provenance->Resolved(stack_tables.get());
  std::string place = provenance.FileAndLine();
  if (provenance.op_name.empty()) return place;
  return Format("'{}'{}{}", provenance.op_name, place.empty() ? "" : " at ", place);
}

std::string ExplainError(const absl::Status& status, const SourceFile* source, bool color,
                         Severity severity) {
  std::string text = RenderDiagnostic(status, source, color, severity);
  const std::string origin = source != nullptr ? source->OriginOf(LocationOf(status).offset) : "";
  if (origin.empty()) return text;
  return text + RenderDiagnostic(Error("exported from {}", origin), source, color, Severity::kNote);
}

}  // namespace hlocc
