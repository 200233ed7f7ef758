// Attributes that are kept as text but have a meaning, so that a misspelling must not pass.
#pragma once

#include <optional>
#include <string>

#include "lib/ir/attribute.h"
#include "lib/text/lexer.h"

namespace hlocc {

// Reads the value of such an attribute, and returns its text: in XLA's own spelling where the rest
// of hlocc reads it. For any other attribute, reads and returns nothing.
std::optional<std::string> ParseCheckedValue(Lexer& lexer, AttrId id);

}  // namespace hlocc
