// Kernels that run as library routines (targets/cpu/routines).
#pragma once

#include "lib/support/status.h"

namespace llvm {
class Module;
}

namespace hlocc {

// Links in, with internal linkage, the routines that `module` calls.
absl::Status LinkLibraryRoutines(llvm::Module& module);

}  // namespace hlocc
