// The CPU's passes for convolutions, in the order in which they run. Each file says how its pass
// works.
#pragma once

#include "lib/compiler/options.h"
#include "lib/ir/module.h"
#include "passes/planning/sequential.h"
#include "targets/host/cpu_features.h"

namespace hlocc {

absl::StatusOr<bool> PutChannelsLast(Module& module, const CompileOptions& options);
absl::StatusOr<bool> FoldNormalization(Module& module, const CompileOptions& options);
// With a `tile` other than 0, wherever the method applies and whatever it costs.
absl::StatusOr<bool> UseWinograd(Module& module, const CompileOptions& options,
                                 const CpuFeatures& features, int64_t tile);
absl::StatusOr<bool> PackConvolutions(Module& module, const CpuFeatures& features);

// The widest panel that suits a register tile and divides `columns` sums of `type`, or else 0.
int64_t DividingPanel(int64_t columns, ElementType type, const CpuFeatures& features);

}  // namespace hlocc
