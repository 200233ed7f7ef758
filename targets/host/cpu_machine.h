// Turns the user's --triple, --cpu and --features into what LLVM and the emitters need.
#pragma once

#include <vector>

#include "lib/compiler/options.h"
#include "targets/codegen/llvm_target.h"
#include "targets/host/cpu_features.h"
#include "targets/host/processor_check.h"

namespace hlocc {

struct CpuMachine {
  LlvmTarget target;
  CpuFeatures features;
  ProcessorBits required = {};  // What to check for at run time. Empty for "native".
};

// What the C interface's functions are compiled for: they must run even where they have to say no.
LlvmTarget InterfaceTarget(const CpuMachine& best);
// What the object as a whole is marked as being for.
LlvmTarget ObjectTarget(const CpuMachine& best);

// The host's triple if the options name none.
absl::StatusOr<llvm::Triple> ResolveTriple(const MachineOptions& options);
// An error unless this process can load code for `triple`.
absl::Status CheckRunsOnHost(const llvm::Triple& triple);

// For one processor. With none named it is the host's, or the baseline of a foreign triple.
absl::StatusOr<CpuMachine> ResolveMachine(const MachineOptions& options,
                                          FpMode fp = FpMode::kDefault);

// For ahead-of-time compilation: options for each processor of a list, the most capable first. With
// none named it is the triple's baseline.
absl::StatusOr<std::vector<MachineOptions>> ListVersions(const MachineOptions& options);

}  // namespace hlocc
