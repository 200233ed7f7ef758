// The factorizations and solves of small matrices, generated for their sizes.
#pragma once

#include "targets/cpu/kernels/matrix_transfers.h"
#include "targets/cpu/kernels/routine_call.h"
#include "targets/cpu/planning/small_matrix_plan.h"

namespace hlocc {

void EmitSmallMatrixCall(const LibraryCall& call, const SmallMatrices& matrices);

namespace small_matrix {

// One problem of the plan: the matrices of a batch from `first` on, one for each of `count` lanes.
struct Group {
  MatrixBuilder& code;
  const LibraryCall& arrays;
  const SmallMatrices& matrices;
  Lanes first;
  int64_t count;

  const LapackCall& call() const { return matrices.call; }
  Problems Operand(int number) const;
  Problems Result(int number) const;

  Matrix ReadMatrix(int operand, int64_t rows, int64_t columns, bool by_rows = false) const;
  void WriteInfo(Lanes info) const;  // The last result.
  void Clear(int result) const;
};

// small_eliminations.cc
void EmitCholesky(const Group& group);
void EmitLu(const Group& group);
void EmitSolve(const Group& group);
// For one matrix, with a right-hand side in each lane from `first_side` on.
void EmitSolveOfSides(const Group& group, Lanes first_side);

// small_reflectors.cc
void EmitQr(const Group& group);
void EmitQ(const Group& group);
void EmitProductWithQ(const Group& group);

// small_spectra.cc
void EmitEigenvalues(const Group& group);
void EmitSvd(const Group& group);

}  // namespace small_matrix
}  // namespace hlocc
