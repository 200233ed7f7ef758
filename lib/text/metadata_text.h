// The text of a Provenance: `{op_name="jit(f)/add" source_file="model.py" source_line=12}`.
#pragma once

#include <string>

#include "lib/ir/provenance.h"
#include "lib/support/shared.h"
#include "lib/support/string_map.h"
#include "lib/text/lexer.h"

namespace hlocc {

Provenance ParseMetadata(Lexer& lexer);
void AppendMetadata(std::string& out, const Provenance& provenance);

// ParseMetadata for a whole text, in which many instructions have the same: each is read once.
class MetadataParser {
 public:
  Shared<Provenance> Parse(Lexer& lexer);

 private:
  StringViewMap<Shared<Provenance>> known_;
};

// For an instruction that cannot be parsed: moves from inside it to the value of its metadata.
// Returns whether it has any.
bool SeekMetadata(Lexer& lexer);

}  // namespace hlocc
