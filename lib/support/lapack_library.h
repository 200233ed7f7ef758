// The system's LAPACK, loaded the first time a module needs it so that hlocc starts without it.
// It is the one that HLOCC_LAPACK names, or else an optimized one if there is any.
#pragma once

#include <cstdint>
#include <string_view>

#include "lib/support/status.h"

namespace hlocc {

// The address of a Fortran routine with 32-bit integers, by its symbol: "dsyevd_". The error says
// what to install. Safe to call from several threads.
absl::StatusOr<void*> FindLapackSymbol(std::string_view symbol);

// OpenBLAS has threads of its own, and uses them even where they cost more than they gain: on two
// cores, up to about this many entries in a matrix.
inline constexpr int64_t kMinEntriesForLapackThreads = int64_t{700} * 700;

// While one of these lives, OpenBLAS works on the calling thread alone. It does nothing to another
// LAPACK, or if the user has set OPENBLAS_NUM_THREADS.
class SerialLapack {
 public:
  SerialLapack();
  SerialLapack(const SerialLapack&) = delete;
  SerialLapack& operator=(const SerialLapack&) = delete;
  ~SerialLapack();
};

}  // namespace hlocc
