// The parts of printing literals that the module printer shares. See printer.h for the rest.
#pragma once

#include <string>

#include "lib/ir/module.h"

namespace hlocc {

// The values alone, as in `constant(...)`. An array of more than `max_elements` is `{...}`.
void AppendValues(std::string& out, const Literal& literal, int64_t max_elements);

// `s32[2]{0} {1, 0}`. Without the layout, XLA would take the values for one.
void AppendLiteralAttribute(std::string& out, const Literal& literal);

// An error if an array in the constant was written as one bare value. It shows how to write either
// of the things that this could mean.
absl::Status CheckNoBareValue(const Instruction& constant);

}  // namespace hlocc
