// Reads what stands before a module's computations.
#pragma once

#include "lib/ir/module.h"
#include "lib/text/lexer.h"

namespace hlocc {

// The `HloModule` line and the stack-frame tables. Either may be absent. Returns whether the text
// gave `is_partitioned`.
bool ParseHeader(Lexer& lexer, ModuleHeader& header);

// What `is_partitioned` is otherwise. XLA has no such attribute: its partitioner keeps the
// annotations, and marks the name of the entry.
inline bool IsNamedAsPartitioned(const Computation& entry) {
  return entry.name().find("_spmd") != std::string::npos;
}

}  // namespace hlocc
