// Kernels that run as library routines (targets/cpu/routines).
#pragma once

#include "lib/compiler/options.h"
#include "lib/support/status.h"
#include "targets/host/cpu_features.h"

namespace llvm {
class Module;
}

namespace hlocc {

// Links in, with internal linkage, the routines that `module` calls, in their versions for the
// processor.
absl::Status LinkLibraryRoutines(llvm::Module& module, const CpuFeatures& features, FpMode fp);

}  // namespace hlocc
