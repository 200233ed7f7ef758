// The workspaces of the routines that come from the system's LAPACK.
//
// LAPACK can be asked for their sizes only when the program runs, and scratch is planned before
// that. So these are the minimums that its documentation states.
#pragma once

#include <cstdint>

#include "lib/ir/lapack_call.h"

namespace hlocc {

// In elements. A size may exceed 32 bits, in which case the call cannot be made.
struct LapackWorkspace {
  explicit LapackWorkspace(const LapackCall& call);

  int64_t work = 0;
  int64_t blocking = 0;   // What `work` needs besides, for the faster blocked algorithms.
  int64_t real_work = 0;  // Only complex routines have one.
  int64_t integer_work = 0;
  // What may be read past the end of a vector, and for some routines of a matrix. OpenBLAS's
  // complex and symmetric kernels load ahead, and one element ahead in a row is a whole column
  // further on.
  int64_t overrun = 0;
  bool overruns_matrices = false;
};

}  // namespace hlocc
