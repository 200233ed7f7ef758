// Compiles only if the simulator's functions and errors are those of cuda.h.
#include <cuda.h>

#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float*, CUevent, CUevent);  // Before CUDA 13.

#define HLOCC_SIM_FUNCTION(name, parameters, arguments) \
  [[maybe_unused]] static CUresult(*const has_##name) parameters = name;
#include "targets/gpu/sim/driver_functions.def"

#define HLOCC_SIM_ERROR(enumerator, name, value, text) static_assert(name == (value));
#include "targets/gpu/sim/errors.def"
