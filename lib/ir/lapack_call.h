// The `lapack_*_ffi` custom calls that JAX emits for its linear algebra. When it lowers for CUDA,
// it emits `cusolver_*_ffi` calls with the same operands and results, which are read as these.
//
// A call has one of two forms. As JAX writes it, it has `operand_layout_constraints`, and an m by n
// matrix is an array [batch..., m, n] laid out by columns. Layout normalization drops the
// constraints and swaps the last two dimensions of every matrix, operand or result: the row-major
// array [batch..., n, m] is then exactly the column-major matrix that LAPACK reads. Vectors and
// `info` do not change. Code generators see only this transposed form; the evaluator runs both.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "lib/ir/module.h"

namespace hlocc {

// With operands -> results; k is min(m, n), and pivots count from one.
enum class LapackRoutine : uint8_t {
  // Built in.
  kPotrf,  // a -> factor, info
  kGetrf,  // a -> lu, pivots[k], info
  kTrsm,   // a, b -> x; b is m by n
  kGtsv,   // dl[m], d[m], du[m], b -> the same four, info; dl[0] and du[m - 1] are unused
  kGeqrf,  // a -> reflectors, tau[k]
  kOrgqr,  // reflectors, tau -> q; also ungqr
  kOrmqr,  // reflectors, tau, c -> product; c is m by n; also unmqr
  kPivotsToPermutation,  // pivots, counted from zero -> order[m]; a call only for CUDA
  // From the system's LAPACK, but see has_small_spectrum.
  kSyevd,  // a -> vectors, values, info; also heevd
  kGesdd,  // a -> a, s[k], u, vt, info
  kGesvd,  // The same.
  kGeev,   // a -> values (for a real type: real parts, imaginary parts), left, right, info
  kGees,   // a -> t, z, values (as geev), sdim, info
  kGehrd,  // a -> reflectors, tau[n - 1], info
  kGeqp3,  // a, pivots[n] -> reflectors, pivots, tau[k]
  kSytrd,  // a -> reflectors, d[n], e[n - 1], tau[n - 1], info; also hetrd
};

struct LapackCall {
  bool is_built_in() const { return routine <= LapackRoutine::kPivotsToPermutation; }

  // Whether it finds symmetric eigenvalues or singular values.
  bool finds_spectrum() const {
    return routine >= LapackRoutine::kSyevd && routine <= LapackRoutine::kGesvd;
  }
  // The same, of a matrix so small that compiled code does without the system's LAPACK. What LAPACK
  // leaves open is then the same on all targets:
  //
  // - An eigenvector starts with a real number that is not negative. So does a right singular
  //   vector, or a left one if m < n.
  // - A result that holds nothing of use is zero: the `a` of an SVD, and vectors in mode N.
  // - If the matrix is not finite, its values and vectors are NaN, and `info` is kNonFiniteInfo.
  bool has_small_spectrum() const {
    return finds_spectrum() && m > 0 && n > 0 && std::min(m, n) <= 32 && std::max(m, n) <= 1024;
  }
  // For compiled code.
  bool needs_system_library() const { return !is_built_in() && !has_small_spectrum(); }
  static constexpr int32_t kNonFiniteInfo = -4;  // What gesdd answers to a NaN.

  LapackRoutine routine = LapackRoutine::kPotrf;
  std::string symbol;  // In the system's library: "zheevd_".
  ElementType type = ElementType::kF32;
  bool is_transposed = false;
  // For each operand and each leaf of the result, whether it holds matrices.
  std::vector<bool> operand_is_matrix;
  std::vector<bool> result_is_matrix;

  int64_t batch = 1;  // The number of independent problems.
  int64_t m = 0;      // The rows and columns of the last operand that is a matrix.
  int64_t n = 0;
  int64_t reflectors = 0;  // That orgqr or ormqr is given.

  // From `backend_config`, as LAPACK spells them. ormqr's options are in `side` and `trans`.
  char uplo = 'L';
  char side = 'L';
  char trans = 'N';
  char diag = 'N';
  char mode = 'N';
  char compute_left = 'N';
  char compute_right = 'N';
  int32_t low = 1;
  int32_t high = 1;
};

// Reads the target and its options, and checks every shape against the routine's.
absl::StatusOr<LapackCall> ParseLapackCall(const Instruction& call);

// The same for a verified call, or the one that a `cholesky` or a `triangular-solve` amounts to.
LapackCall AsLapackCall(const Instruction& inst);

// The routine's own letter for its type: s, d, c or z.
char LapackPrefix(ElementType type);

}  // namespace hlocc
