#include "lib/ir/lapack_workspace.h"

#include <algorithm>

namespace hlocc {

LapackWorkspace::LapackWorkspace(const LapackCall& call) {
  constexpr int64_t kBlock = 32;          // LAPACK's usual one.
  constexpr int64_t kTriangle = 65 * 64;  // What ormqr keeps for a block, whatever its size.
  const int64_t n = call.n;
  const int64_t k = std::min(call.m, n);
  const int64_t longer = std::max(call.m, n);
  const bool vectors = call.mode != 'N';
  const bool complex = IsComplex(call.type);
  // A matrix much longer than it is wide is first reduced to a square of order k.
  const int64_t reduced = longer < 2 * k ? longer : k;
  // Blocks gain nothing until there are a few of them.
  const bool has_blocks = k > 2 * kBlock;
  blocking = has_blocks ? kBlock * (k + reduced) + kTriangle : 0;
  switch (call.routine) {
    case LapackRoutine::kSyevd:
      work = !vectors ? 2 * n + 1 : complex ? n * n + 2 * n : 2 * n * n + 6 * n + 1;
      real_work = vectors ? 2 * n * n + 5 * n + 1 : n;
      integer_work = vectors ? 5 * n + 3 : 1;
      if (vectors && !complex) blocking = 0;  // Blocks use the room of divide and conquer.
      break;
    case LapackRoutine::kGesdd:
      work = (vectors ? (complex ? 1 : 4) * k * k : 0) + 10 * k + (call.mode == 'S' ? 0 : longer);
      real_work = 7 * k + (vectors ? std::max(5 * k * k, 2 * k * (reduced + k)) : 0);
      integer_work = 8 * k;
      if (vectors && !complex) blocking = 0;
      break;
    case LapackRoutine::kGesvd:
      work = 5 * k + longer;
      real_work = 5 * k;
      blocking += vectors ? k * k : 0;
      break;
    case LapackRoutine::kGeqp3:
      work = 3 * n + 1;
      real_work = 2 * n;
      blocking = has_blocks ? kBlock * (n + 1) : 0;
      break;
    default:
      work = 4 * n;
      real_work = 2 * n;
      integer_work = n;
  }
  if (call.mode == 'A' && has_blocks) blocking += kBlock * longer;  // For the large square factor.
  blocking = std::clamp<int64_t>(INT32_MAX - work, 0, blocking);
  if (!complex) real_work = 0;
  overrun = 16 + (complex ? longer : 0);
  overruns_matrices =
      complex || call.routine == LapackRoutine::kSyevd || call.routine == LapackRoutine::kSytrd;
}

}  // namespace hlocc
