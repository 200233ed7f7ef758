// How a cholesky, a triangular-solve or a lapack_* call runs. Each batch element is one problem.
#pragma once

#include <string>

#include "targets/cpu/planning/library_plan.h"
#include "targets/cpu/routines/matrix_problem.h"

namespace hlocc {

struct MatrixPlan : LibraryPlan {
  std::string routine;
  routines::MatrixProblem problem;
  bool clears_results = false;  // The routine may leave some of them unwritten.
};

// A lapack_* call must have passed layout normalization.
MatrixPlan PlanMatrix(const Instruction& inst);

}  // namespace hlocc
