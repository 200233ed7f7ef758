// This machine's processor and memory, with a pool of threads that lasts.
#pragma once

#include <memory>
#include <optional>

#include "lib/compiler/device.h"
#include "lib/support/guarded_buffer.h"
#include "targets/runtime/hlocc_runtime.h"

namespace hlocc {

class HostDevice final : public Device {
 public:
  static absl::StatusOr<std::unique_ptr<Device>> Create(const DeviceOptions& options);
  ~HostDevice() override { hlocc_pool_destroy(pool_); }

  int threads() const override { return pool_ != nullptr ? pool_->workers : 1; }
  hlocc_pool* pool() const { return pool_; }  // Null for one thread.
  // What HLOCC_GUARD asked for when the device was made.
  std::optional<GuardSide> guard() const { return guard_; }

 private:
  HostDevice() : Device(MemoryKind::kHost) {}

  absl::StatusOr<std::shared_ptr<std::byte>> AllocateBytes(int64_t bytes, Use use) override;
  absl::Status CopyFromHost(const void* from, void* to, int64_t bytes) override;
  absl::Status CopyToHost(const void* from, void* to, int64_t bytes) override;

  hlocc_pool* pool_ = nullptr;
  const std::optional<GuardSide> guard_ = RequestedGuard();
};

}  // namespace hlocc
