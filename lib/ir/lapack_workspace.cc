#include "lib/ir/lapack_workspace.h"

#include <algorithm>

namespace hlocc {

LapackWorkspace::LapackWorkspace(const LapackCall& call) {
  constexpr int64_t kBlock = 64;
  const int64_t n = call.n;
  const int64_t k = std::min(call.m, n);
  const int64_t longer = std::max(call.m, n);
  const bool vectors = call.mode != 'N';
  const bool complex = IsComplex(call.type);
  // A matrix much longer than it is wide is first reduced to a square of order k.
  const int64_t reduced = std::min(longer, 2 * k);
  blocking = kBlock * (k + reduced + kBlock + 2);
  switch (call.routine) {
    case LapackRoutine::kSyevd:
      work = !vectors ? 2 * n + 1 : complex ? n * n + 2 * n : 2 * n * n + 6 * n + 1;
      real_work = vectors ? 2 * n * n + 5 * n + 1 : n;
      integer_work = 5 * n + 3;
      break;
    case LapackRoutine::kGesdd:
      work = (vectors ? (complex ? 1 : 4) * k * k : 0) + 10 * k + (call.mode == 'S' ? 0 : longer);
      real_work = 7 * k + (vectors ? std::max(5 * k * k, 2 * k * (reduced + k)) : 0);
      integer_work = 8 * k;
      break;
    case LapackRoutine::kGesvd:
      work = 5 * k + longer;
      real_work = 5 * k;
      blocking += vectors ? k * k : 0;
      break;
    case LapackRoutine::kGeqp3:
      work = 3 * n + 1;
      real_work = 2 * n;
      blocking += k > kBlock ? kBlock * n : 0;
      break;
    default:
      work = 4 * n;
      real_work = 2 * n;
      integer_work = n;
  }
  if (call.mode == 'A') blocking += kBlock * longer;  // To form the large square factor.
  if (!complex) real_work = 0;
}

}  // namespace hlocc
