// A CUDA driver with no GPU behind it: its device interprets PTX. hlocc reaches it through the same
// table as a real driver, and other programs through libhlocc_gpu_sim.so, which exports the same
// functions under their own names.
#pragma once

#include <cstdint>
#include <string>

namespace hlocc::sim {

// The driver function that libcuda exports as `name`, such as "cuMemAlloc_v2", or null.
void* FindDriverFunction(const char* name);

// Totals of the kernels that this thread has launched. An access is one instruction of one warp.
struct Counters {
  int64_t launches = 0;
  int64_t instructions = 0;        // Of warps.
  int64_t global_bytes_used = 0;   // The distinct bytes that each access asks for.
  int64_t global_bytes_moved = 0;  // 32 for each sector that each access touches.
  // Those of them that pass a cache of 128 KiB, which each launch starts empty.
  int64_t global_bytes_missed = 0;
  int64_t shared_accesses = 0;
  int64_t bank_conflicts = 0;  // The passes that shared accesses take beyond the fewest possible.
  int64_t local_bytes = 0;
  int64_t atomics = 0;
  int64_t mma_instructions = 0;
};
// Returns the totals, and starts them again from zero.
Counters TakeCounters();

// Why the last driver call of this thread failed: for a kernel, the fault, the thread and the line
// of PTX.
std::string LastFault();

}  // namespace hlocc::sim
