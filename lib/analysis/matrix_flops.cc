#include "lib/analysis/matrix_flops.h"

namespace hlocc {
namespace {

// Of k steps that each update what is left of an m by n matrix, with a multiply-add an entry.
double Elimination(double m, double n, double k) {
  return 2 * m * n * k - (m + n) * k * k + 2 * k * k * k / 3;
}

// By reduction to a bidiagonal, which for a long matrix is cheaper after a QR factorization.
double Svd(double longer, double k, char mode) {
  const double square = longer * k * k;
  const double cube = k * k * k;
  if (mode == 'N') return std::min(4 * square - 4 * cube / 3, 2 * square + 2 * cube);
  if (mode == 'S') return std::min(14 * square + 8 * cube, 6 * square + 20 * cube);
  return 4 * longer * longer * k + std::min(8 * square + 9 * cube, 22 * cube);
}

double RealFlops(const LapackCall& call) {
  using enum LapackRoutine;
  const auto m = static_cast<double>(call.m);
  const auto n = static_cast<double>(call.n);
  const auto reflectors = static_cast<double>(call.reflectors);
  const double k = std::min(m, n);
  const double order = call.side == 'L' ? m : n;
  const double sides = call.side == 'L' ? n : m;
  const double cube = n * n * n;
  switch (call.routine) {
    case kPotrf:
      return cube / 3;
    case kGetrf:
      return Elimination(m, n, k);
    case kTrsm:
      return m * n * order;
    case kGtsv:
      return m * (3 + 7 * n);
    case kGeqrf:
    case kGeqp3:
      return 2 * Elimination(m, n, k);
    case kOrgqr:
      return 2 * Elimination(m, n, reflectors);
    case kOrmqr:
      return sides * reflectors * (4 * order - 2 * reflectors);
    case kPivotsToPermutation:
      return 0;
    case kSyevd:
      return call.mode == 'N' ? 4 * cube / 3 : 9 * cube;
    case kGesdd:
    case kGesvd:
      return Svd(std::max(m, n), k, call.mode);
    case kGeev:
      return (call.compute_left == 'N' && call.compute_right == 'N' ? 10 : 26) * cube;
    case kGees:
      return (call.mode == 'N' ? 10 : 25) * cube;
    case kGehrd:
      return 10 * cube / 3;
    case kSytrd:
      return 4 * cube / 3;
  }
  return 0;
}

}  // namespace

double MatrixFlops(const LapackCall& call) {
  return RealFlops(call) * static_cast<double>(call.batch) * (IsComplex(call.type) ? 4 : 1);
}

}  // namespace hlocc
