// A module's entry as C sees it: flat lists of named arrays.
#pragma once

#include <string>
#include <vector>

#include "lib/compiler/entry_arrays.h"
#include "lib/ir/module.h"

namespace hlocc {

struct SignatureArray {
  std::string name;  // A C identifier, unique in the signature.
  Shape shape;       // With a layout only if it is not row-major.
  int alias = -1;    // For a donated argument the result that it may be, and the reverse.
};

struct Signature {
  std::string symbol;
  std::vector<SignatureArray> arguments;
  std::vector<SignatureArray> results;
};

// Tuples are flattened depth first, and tokens left out.
Signature SignatureOf(const Module& module, std::string symbol, bool module_entry_layout);

}  // namespace hlocc
