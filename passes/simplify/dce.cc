// Removes the instructions and computations that neither the result nor a side effect needs.

#include "lib/ir/rewrite.h"
#include "passes/simplify/optimization.h"

namespace hlocc {

absl::StatusOr<bool> Dce(Module& module) { return RemoveDeadCode(module); }

}  // namespace hlocc
