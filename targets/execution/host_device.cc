#include "targets/execution/host_device.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "lib/support/memory.h"
#include "lib/support/parallel.h"

namespace hlocc {

absl::StatusOr<std::unique_ptr<Device>> HostDevice::Create(const DeviceOptions& options) {
  if (options.threads < 0) return Error("a device cannot have {} threads", options.threads);
  std::unique_ptr<HostDevice> device(new HostDevice);
  if (const int threads = options.threads > 0 ? options.threads : AvailableCores(); threads > 1) {
    device->pool_ = hlocc_pool_create(threads);
    if (device->pool_ == nullptr) return LimitError("cannot start {} threads", threads);
  }
  return device;
}

// Huge pages spare a large arena most of its TLB misses.
absl::StatusOr<std::shared_ptr<std::byte>> HostDevice::AllocateBytes(int64_t bytes, Use use) {
  constexpr int64_t kCacheLine = 64;
  constexpr int64_t kHugePage = 2 << 20;
  const int64_t alignment = use == kForScratch && bytes >= kHugePage / 2 ? kHugePage : kCacheLine;
  const int64_t rounded = RoundUp(std::max<int64_t>(bytes, 1), alignment);
  void* memory = std::aligned_alloc(alignment, rounded);
  if (memory == nullptr) {
    return LimitError("cannot allocate {}{}", FormatBytes(static_cast<double>(bytes)),
                      use == kForScratch ? " of scratch" : "");
  }
#ifdef MADV_HUGEPAGE
  if (alignment == kHugePage) madvise(memory, rounded, MADV_HUGEPAGE);
#endif
  return std::shared_ptr<std::byte>(static_cast<std::byte*>(memory),
                                    [](std::byte* start) { std::free(start); });
}

absl::Status HostDevice::CopyFromHost(const void* from, void* to, int64_t bytes) {
  std::memmove(to, from, bytes);
  return absl::OkStatus();
}

absl::Status HostDevice::CopyToHost(const void* from, void* to, int64_t bytes) {
  return CopyFromHost(from, to, bytes);
}

}  // namespace hlocc
