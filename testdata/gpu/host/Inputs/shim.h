#include "targets/gpu/runtime/cuda_driver.h"

#define SHIM_FUNCTIONS(X) HLOCC_CUDA_FUNCTIONS(X) X(cuCtxSetCurrent, ()) X(cuMemcpyHtoD_v2, ())

#define SHIM_ENUMERATOR(name, parameters) SHIM_##name,
enum { SHIM_FUNCTIONS(SHIM_ENUMERATOR) SHIM_COUNT };

struct shim {
  int calls[SHIM_COUNT]; /* Those that succeeded. */
  int countdown;         /* The call that brings this to 0 fails. */
  const char* failed;
};
