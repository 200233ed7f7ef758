// Reads the values of attributes, by the syntax that attributes.def gives each.
#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <string_view>

#include "lib/ir/opcode.h"
#include "lib/text/lexer.h"

namespace hlocc {

// The attribute of `opcode`, or of any instruction, that is spelled `name`.
std::optional<AttrId> FindAttribute(Opcode opcode, std::string_view name);

// The value after `=`. Nothing is returned for a legacy value that now means nothing.
std::optional<AttrValue> ParseAttributeValue(Lexer& lexer, AttrId id, const Shape& result,
                                             absl::FunctionRef<Computation*()> parse_computation);

// Reads one of `words`, in either case.
Keyword ParseKeyword(Lexer& lexer, std::span<const std::string_view> words,
                     std::string_view attribute);

template <KeywordEnum Enum>
Enum ParseKeyword(Lexer& lexer, std::string_view attribute) {
  return static_cast<Enum>(ParseKeyword(lexer, Keywords<Enum>::kSpellings, attribute).index);
}

// Passes over a value that is kept as text: a word, a number, a string or balanced braces.
void SkipValue(Lexer& lexer);

// Reads `{key=value key=value}`, with optional commas. `field` reads the value after `key=`.
void ParseFields(Lexer& lexer, absl::FunctionRef<void(std::string_view key)> field);

}  // namespace hlocc
