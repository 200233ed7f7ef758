// libhlocc_gpu_sim.so: the driver's functions under their own names. A program written for CUDA
// cannot ask why a module was refused or a kernel faulted, so that goes to stderr.
#include <cstdio>

#include "targets/gpu/sim/driver.h"
#include "targets/gpu/sim/simulator.h"

namespace hlocc::sim {
namespace {

CUresult Reported(CUresult result) {
  const auto code = static_cast<Code>(result);
  if (code == Code::kInvalidPtx || code == Code::kIllegalAddress || code == Code::kLaunchTimeout ||
      code == Code::kMisalignedAddress || code == Code::kLaunchFailed) {
    std::fprintf(stderr, "gpu-sim: %s\n", LastFault().c_str());
  }
  return result;
}

}  // namespace

#define HLOCC_SIM_FUNCTION(name, parameters, arguments)                                    \
  extern "C" [[gnu::visibility("default")]] CUresult name parameters {                     \
    static const auto call = reinterpret_cast<decltype(&name)>(FindDriverFunction(#name)); \
    return Reported(call arguments);                                                       \
  }
#include "targets/gpu/sim/driver_functions.def"

}  // namespace hlocc::sim
