// How small matrices are factored: by code that is generated for their sizes, rather than by a
// routine. The plan's `loops` are a nest of two, and say what the lanes of a vector hold:
//
//   [8192,3]{0 lanes=16, 1 unrolled}   a matrix of the batch in each lane, in straight-line code
//   [1,24]{0, 1 lanes=8}               neighbouring rows of a column, or right-hand sides of a
//   solve [1,3]{0, 1 unrolled}               nothing: the code is scalar, and the matrix is in
//   registers
#pragma once

#include <optional>

#include "lib/ir/lapack_call.h"
#include "targets/cpu/planning/cpu_request.h"
#include "targets/cpu/planning/library_plan.h"

namespace hlocc {

// A batch of problems that are small enough.
struct SmallMatrices {
  static std::optional<SmallMatrices> Match(const Instruction& inst);

  LapackCall call;                // Or the one that a cholesky or a triangular-solve amounts to.
  int64_t reflectors = 0;         // That orgqr or ormqr is given,
  int64_t reflector_columns = 0;  // and the width of the matrix that holds them.

  bool is_solve() const { return call.routine == LapackRoutine::kTrsm; }
  bool is_svd() const { return call.routine > LapackRoutine::kSyevd; }
  // Of the triangle of a solve, or of the Q of ormqr.
  int64_t order() const { return call.side == 'L' ? call.m : call.n; }
  // Of the second loop. An SVD works on the transpose of a wide matrix.
  int64_t length() const {
    if (is_solve()) return call.side == 'L' ? call.n : call.m;
    return is_svd() ? std::max(call.m, call.n) : call.m;
  }
};

// A problem is a group of matrices, or of one matrix's right-hand sides.
struct SmallMatrixPlan : LibraryPlan {
  int batch_lanes = 1;
  int inner_lanes = 1;  // One of the two is 1.
  bool is_unrolled = false;
};

// Follows `plan`. Until that has its loops, only the problems and the cycles are of use.
SmallMatrixPlan PlanSmallMatrices(const SmallMatrices& matrices, const KernelPlan& plan);

// Whether the work is so little that a call would add to it, and if so how many of a loop kernel's
// instructions its code is worth.
std::optional<int64_t> InlineSize(const SmallMatrices& matrices);

// Chooses or checks the loops. `plan` has its tasks, and says whether it is inline.
absl::Status PlanSmallMatrixKernel(const CpuRequest& request, const SmallMatrices& matrices,
                                   KernelPlan& plan);

}  // namespace hlocc
