// Converts a user's data to the element type that a module has. A cast may round a float, and
// change no other value.
#pragma once

#include <string>

#include "lib/ir/literal.h"

namespace hlocc {

// Sets element `i` of `to` from that of `from`, and returns whether the value survived.
bool CastElement(const Literal& from, Literal& to, int64_t i);

// C and NumPy lack the narrow floats, so those travel as integers of their size. Then 16256 may be
// that number, or the bf16 1.0. For such types, the lines of an error that say how to give either
// meaning. Empty for all others.
std::string DoubtAboutCast(ElementType from, ElementType to);

}  // namespace hlocc
