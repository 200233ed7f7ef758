#include "targets/cpu/kernels/kernel_emitter.h"

namespace hlocc {

void EmitAttentionKernel(KernelJob&) { HLOCC_FAIL("a CPU takes attention apart"); }

}  // namespace hlocc
