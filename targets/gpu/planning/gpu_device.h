// What passes and emitters know of the GPU that they plan for.
#pragma once

#include <cstdint>

#include "lib/compiler/options.h"
#include "lib/support/math.h"
#include "lib/support/status.h"

namespace hlocc {

inline constexpr int64_t kWarpSize = 32;
inline constexpr int64_t kSectorBytes = 32;      // The least that memory moves,
inline constexpr int64_t kCacheLineBytes = 128;  // and the most for one request.
// The alignment of every array, and the most that a thread loads or stores at once.
inline constexpr int64_t kGpuVectorBytes = 16;
// The shared memory that a block leaves for its threads to exchange partial results.
inline constexpr int64_t kMaxExchangeBytes = 16 << 10;

// The usual size of a block: whole warps, and no more than `items` need.
inline constexpr int64_t kBlockThreads = 256;
inline int64_t ThreadsFor(int64_t items) {
  return std::clamp(RoundUp(items, kWarpSize), kWarpSize, kBlockThreads);
}

struct GpuDevice {
  int sm;                   // The compute capability, times ten.
  int64_t multiprocessors;  // Of the largest common card of the architecture.
  int64_t shared_bytes;     // The most that one block can ask for,
  int64_t multiprocessor_shared_bytes = shared_bytes;  // and that its blocks have together.
  int64_t threads_to_fill = 1024;  // Those with which a multiprocessor hides the latency of memory.

  // Only this architecture has wgmma: code that uses it is for sm_90a, and runs on no later one.
  bool has_warp_groups() const { return sm == 90; }
};

// As NVIDIA's tools spell it. Code that `is_specific` runs on no later architecture.
inline std::string ArchitectureName(int sm, bool is_specific) {
  return Format("sm_{}{}", sm, is_specific ? "a" : "");
}

// The device of `machine.gpu_arch`. The error lists the architectures.
absl::StatusOr<GpuDevice> FindGpuDevice(const MachineOptions& machine);

}  // namespace hlocc
