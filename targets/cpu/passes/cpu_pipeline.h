// The CPU's passes, and the order in which they run.
#pragma once

#include "lib/compiler/pipeline.h"
#include "targets/host/cpu_features.h"

namespace hlocc {

// Describes the processor that a compilation's options name. That takes LLVM, which passes lack.
using FindCpuFeatures = absl::StatusOr<CpuFeatures> (*)(const CompileOptions& options);

// The rows of the CPU's own passes.
PassRegistry CpuPasses(FindCpuFeatures find_features);

void AddCpuOptimizationPasses(Pipeline& pipeline, const CompileOptions& options,
                              const CpuFeatures& features);
void AddCpuBackendPasses(Pipeline& pipeline, const CompileOptions& options,
                         const CpuFeatures& features);

}  // namespace hlocc
