// How the matrices of a batch are dealt out to teams of threads (matrix_team.h).
#pragma once

#include "targets/gpu/planning/gpu_request.h"

namespace hlocc {

struct MatrixSize {
  int64_t rows;
  int64_t columns;

  // An odd distance between columns spreads them over the banks.
  int64_t pitch() const { return rows | 1; }
};

struct TeamLayout {
  // For a factorization or a triangular solve. A team of a solve has some of its right-hand sides,
  // each as a row, and then the triangle.
  TeamLayout(const Instruction& inst, const GpuDevice& device);

  int64_t problems;
  std::vector<MatrixSize> matrices;  // Of a team, whose grid suits the first.
  int64_t height;
  int64_t width;
  int64_t teams;                          // In a block.
  int64_t elements = 0;                   // Of a team's matrices.
  std::optional<ScratchArray> workspace;  // For them all, if they do not fit in shared memory.

  int64_t members() const { return height * width; }
  int64_t blocks() const { return CeilDiv(problems, teams); }
};

// The right-hand sides of one triangle of a solve.
int64_t SidesOfSolve(const Instruction& solve);

}  // namespace hlocc
