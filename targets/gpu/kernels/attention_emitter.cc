#include "targets/gpu/kernels/emitters.h"

namespace hlocc {

void EmitAttentionKernel(GpuJob&) { HLOCC_FAIL("no kernel has this kind"); }

}  // namespace hlocc
