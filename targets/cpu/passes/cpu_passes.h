// The CPU's own passes, in the order in which they run. Each file says how its pass works.
#pragma once

#include "lib/analysis/integer_ranges.h"
#include "lib/compiler/options.h"
#include "lib/ir/module.h"
#include "passes/planning/sequential.h"
#include "targets/host/cpu_features.h"

namespace hlocc {

absl::StatusOr<bool> ArrangeOperands(Module& module);
absl::StatusOr<bool> ScaleSums(Module& module, const CpuFeatures& features, FpMode fp);
absl::StatusOr<bool> NarrowProducts(Module& module, const CpuFeatures& features);
absl::StatusOr<bool> PackWeights(Module& module, const CpuFeatures& features);
absl::StatusOr<bool> InterleaveWeights(Module& module, const CpuFeatures& features);
absl::StatusOr<bool> SplitGroups(Module& module);
// With `always`, also where it would be slower.
absl::StatusOr<bool> FuseCpuAttention(Module& module, const CpuFeatures& features, FpMode fp,
                                      bool always);
absl::StatusOr<bool> PackAttention(Module& module, const CpuFeatures& features);
absl::StatusOr<bool> PadConvolutions(Module& module);
absl::StatusOr<bool> UseIntegerExtrema(Module& module);
absl::StatusOr<bool> SplitReductions(Module& module);
absl::StatusOr<bool> SplitScatters(Module& module);
absl::StatusOr<bool> FuseCpuTiles(Module& module, const CpuFeatures& features);
absl::StatusOr<bool> AssignTasks(Module& module, int64_t max_tasks, int64_t task_cycles);
absl::StatusOr<bool> PlanCpuKernels(Module& module, const CpuFeatures& features, FpMode fp);

// Whether it is a dot that would be a matrix product with enough rows.
bool HasLargeColumns(const Instruction& inst);
// An integer product as `narrow-products` leaves it. Null if no instruction takes its operands, and
// `product` itself if they suit one as they are.
Instruction* NarrowProduct(Builder& b, Instruction* product, const IntegerRanges& ranges,
                           const CpuFeatures& features);
// The steps of a dot's weights that `interleave-weights` will put side by side, or else 1.
int64_t InterleavedSteps(const Instruction& dot, const CpuFeatures& features);
// A convolution's input with the padding and the dilation that this takes out of its `window`.
Instruction* PadForWindow(Builder& b, Instruction* input, const ConvLabels& labels,
                          std::vector<WindowDim>& window, Instruction* zero);

}  // namespace hlocc
