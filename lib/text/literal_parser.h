// Reads the values of literals.
#pragma once

#include "lib/ir/literal.h"
#include "lib/text/lexer.h"

namespace hlocc {

// The values of a literal of `shape`, as in `constant(...)`. Old text repeats the shape first.
Literal ParseValues(Lexer& lexer, const Shape& shape);
// A literal that carries its shape: `f32[2] {1, 2}` or `(f32[] 1, s32[] 2)`.
Literal ParseShapedLiteral(Lexer& lexer);
// A decimal number, `inf` or `nan`.
double ParseFloat(Lexer& lexer);

// Whether `value`, which was rounded to `bits`, is finite but too large for the float type.
bool Overflowed(ElementType type, double value, uint64_t bits);

}  // namespace hlocc
