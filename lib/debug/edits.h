// Changes to a whole test case, for the shrinker, the near misses and the reference. Only the
// verifier can say whether the module still makes sense after one.
#pragma once

#include <absl/container/flat_hash_set.h>
#include <absl/functional/function_ref.h>

#include "lib/debug/test_case.h"

namespace hlocc {

// `shape` with each of its arrays changed.
Shape MapArrays(const Shape& shape, absl::FunctionRef<Shape(const Shape&)> change);

// Puts one element type in the place of another, and converts the constants and the arguments.
void Retype(TestCase& test, ElementType from, ElementType to);
// The same in one computation and in those that it calls.
void Retype(const Computation& computation, ElementType from, ElementType to);

// Changes every dimension of one size to a smaller one, and crops the constants and the arguments.
void Resize(TestCase& test, int64_t from, int64_t to);

// Whether `computation` runs only on behalf of an op on elements, as a reducer or a comparator
// does.
bool IsApplied(const Computation& computation);

}  // namespace hlocc
