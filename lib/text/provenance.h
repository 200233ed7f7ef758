// Names the line of the user's program that an instruction, or an error, came from.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "lib/ir/module.h"
#include "lib/support/diagnostic.h"

namespace hlocc {

// The instruction's metadata, with the file and line of its stack frame.
Provenance ProvenanceOf(const Instruction& inst);
// "model.py:12", or failing that the line of the module's text, "model.hlo:40", or else "".
std::string SourceLineOf(const Instruction& inst);

// The provenance of ranges of a file. A reader of any format fills one and leaves it with the file,
// where it outlives the module, and any instruction that a pass has replaced.
class ProvenanceTable : public SourceFile::Origins {
 public:
  // Where ranges overlap, the one that was added first counts.
  void Add(int64_t begin, int64_t end, Shared<Provenance> provenance);
  std::string Describe(int64_t offset) const override;

  std::shared_ptr<const StackTables> stack_tables;  // May be null.

 private:
  struct Row {
    int64_t begin;
    int64_t end;
    Shared<Provenance> provenance;
  };
  std::vector<Row> rows_;
};

// RenderDiagnostic, followed by a note with the provenance of what the error points at. The module
// need not exist any more, or ever have parsed.
std::string ExplainError(const absl::Status& status, const SourceFile* source, bool color = false,
                         Severity severity = Severity::kError);

}  // namespace hlocc
