// The target-independent optimizing passes. docs/passes.md says what each one does.
//
// All keep every value as it is, within the freedoms of the floating-point mode. They leave the
// instructions that they make unused for Dce. Except for Dce and SimplifyTuples, they change only
// modules that CanOptimize accepts.
#pragma once

#include "lib/compiler/options.h"
#include "lib/ir/module.h"

namespace hlocc {

// Whether values depend on nothing that the passes ignore: layouts, which `bitcast` reads, and
// dynamic dimensions. Lowering removes both.
bool CanOptimize(const Module& module);

absl::StatusOr<bool> Dce(Module& module);
absl::StatusOr<bool> Cse(Module& module);

// Work is counted in operations and elements, never in time, so the outcome is reproducible.
struct FoldingBudget {
  int64_t max_elements = 256;  // A larger result is folded only if it is no larger than its inputs.
  int64_t max_work = 1 << 20;  // For one instruction.
  int64_t max_total_work = 1 << 23;  // For one run of the pass.
};
absl::StatusOr<bool> FoldConstants(Module& module, const FoldingBudget& budget);

absl::StatusOr<bool> SimplifyAlgebra(Module& module, const CompileOptions& options);
absl::StatusOr<bool> FoldTransposes(Module& module);
absl::StatusOr<bool> CancelTransposes(Module& module);
absl::StatusOr<bool> SimplifyByRanges(Module& module);
absl::StatusOr<bool> MergeUpdateChains(Module& module);
absl::StatusOr<bool> VectorizeConcatenates(Module& module);
absl::StatusOr<bool> DropUnusedVectors(Module& module);

absl::StatusOr<bool> SimplifyTuples(Module& module);
absl::StatusOr<bool> SimplifyConditionals(Module& module);
absl::StatusOr<bool> RemoveBarriers(Module& module);

absl::StatusOr<bool> SimplifyWhileLoops(Module& module);
absl::StatusOr<bool> SinkLoopConstants(Module& module);
absl::StatusOr<bool> HoistLoopInvariants(Module& module);

// A size is a weighted count of the instructions that unrolling would leave.
struct UnrollLimits {
  int64_t max_trips = 8;
  int64_t max_tiny_size = 48;          // Of a loop whose arrays are all small.
  int64_t max_elementwise_size = 320;  // Of a loop that does only elementwise work on its arrays.
};
absl::StatusOr<bool> UnrollLoops(Module& module, const UnrollLimits& limits);

// Not in the target-independent pipeline: a target runs it just before fusion.
absl::StatusOr<bool> ContractMultiplyAdds(Module& module, const CompileOptions& options,
                                          bool in_f64);

}  // namespace hlocc
