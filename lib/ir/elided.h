// Constants whose text does not settle their values. Such a module can be read, optimized and
// printed, but not run. There are two kinds, and the literals of both are elided:
//
//   f32[3] constant({...})   Dumps write a large constant so.
//   f32[3] constant(1)       A bare value. People mean {1, 1, 1}, but to XLA it is {1, 0, 0}.
#pragma once

#include <optional>
#include <vector>

#include "lib/ir/module.h"

namespace hlocc {

std::vector<Instruction*> ElidedConstants(const Module& module);
// Those for which values may be made up: the ones without a bare value.
std::vector<Instruction*> FillableConstants(const Module& module);

std::optional<Literal> FindArrayWithBareValue(const Literal& literal);

// Literal::Reshaped, for an array that may be elided.
Literal WithShape(const Literal& array, const Shape& shape);

}  // namespace hlocc
