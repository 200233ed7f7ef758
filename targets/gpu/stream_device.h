// The GPU as a Device: its memory, and a stream of its primary context.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "lib/compiler/device.h"
#include "targets/gpu/cuda_device.h"

namespace hlocc {

class StreamDevice final : public Device {
 public:
  static absl::StatusOr<std::unique_ptr<Device>> Create(const CudaDevice& gpu);
  ~StreamDevice() override;

  const CudaDevice& gpu() const { return gpu_; }
  hlocc_cu_stream stream() const { return stream_; }
  // Until the stream's work is done. Needs the context to be current.
  absl::Status Wait() const { return HLOCC_CUDA_CALL(gpu_, cuStreamSynchronize, stream_); }

  // Profiled runs take turns, and leave their events to the next.
  struct Events {
    std::mutex mutex;
    std::vector<hlocc_cu_event> all;
  };
  Events& events() { return events_; }

 private:
  explicit StreamDevice(const CudaDevice& gpu) : Device(gpu.memory()), gpu_(gpu) {}

  absl::StatusOr<std::shared_ptr<std::byte>> AllocateBytes(int64_t bytes, Use) override;
  absl::Status CopyFromHost(const void* from, void* to, int64_t bytes) override;
  absl::Status CopyToHost(const void* from, void* to, int64_t bytes) override;

  const CudaDevice& gpu_;
  hlocc_cu_stream stream_ = nullptr;
  Events events_;
};

}  // namespace hlocc
