// Recognizes the comparators that order elements by keys, which can then be compared as integers.
#pragma once

#include <vector>

#include "lib/ir/module.h"

namespace hlocc {

// A function of one element of each operand, by whose value a comparator orders them.
struct SortKey {
  const Instruction* value;  // In the comparator. It reads only even-numbered parameters.
  bool descending;
  bool total_order;
};

// The keys of a comparator of the form `f(a) < f(b)`, most significant first. It may go on with
// `or f(a) == f(b) and g(a) < g(b)`, and so on. None for any other comparator.
std::vector<SortKey> FindSortKeys(const Computation& comparator);

// How many bits of a key of this type tell values apart.
int KeyBits(ElementType type);

}  // namespace hlocc
