// How a cholesky, a triangular-solve or a lapack_* call runs, unless its matrices are small.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/ir/lapack_call.h"
#include "targets/cpu/planning/library_plan.h"
#include "targets/cpu/routines/blocked_problem.h"

namespace hlocc {

// A problem is a matrix of the batch, or one part of a matrix.
struct MatrixPlan : LibraryPlan {
  std::string routine;
  routines::BlockedProblem problem;
  int64_t batch = 1;
  bool clears_results = false;  // The routine may leave some of them unwritten.
  // A result that the system's LAPACK may read past is made in the scratch, at this offset, and
  // copied out afterwards.
  std::vector<std::optional<int64_t>> staged_results;

  // For a blocked routine:
  bool is_blocked = false;
  bool lacks_third_array = false;  // It is given a null pointer there.
  int64_t routine_steps = 1;
  int64_t workspace_bytes = 0;  // That the parts of one matrix share.
  // Whether the parts are the problems. If not, one worker takes a matrix through all its steps,
  // with the workspace after its own.
  bool shares_parts = false;
};

// A lapack_* call must have passed layout normalization.
MatrixPlan PlanMatrix(const Instruction& inst);

// Completes a plan that has its problem, if the routine is a blocked one (blocked_plan.cc).
bool PlanBlocks(const LapackCall& call, MatrixPlan& plan);

}  // namespace hlocc
