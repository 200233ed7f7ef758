#pragma once

#include <cstdint>
#include <vector>

#include "targets/gpu/sim/warp.h"

namespace hlocc::sim {

struct Launch {
  Dim3 grid, block;
  uint32_t dynamic_shared_size;
  std::vector<uint8_t> parameters;
};

// Runs a kernel to its end, or throws an Error that says where it faulted.
void RunKernel(const Program& program, const Function& kernel, const Launch& launch,
               DeviceMemory& memory, Counters& counters);

}  // namespace hlocc::sim
