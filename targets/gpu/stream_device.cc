// After a fault the driver refuses to free anything too, and the run has already reported it. So
// the errors of freeing are ignored.
#include "targets/gpu/stream_device.h"

#include <bit>

#include "lib/support/memory.h"

namespace hlocc {
namespace {

hlocc_cu_pointer AddressOf(const void* data) { return reinterpret_cast<hlocc_cu_pointer>(data); }

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> StreamDevice::Create(const CudaDevice& gpu) {
  std::unique_ptr<StreamDevice> device(new StreamDevice(gpu));
  HLOCC_RETURN_IF_ERROR(gpu.InContext([&] {
    return HLOCC_CUDA_CALL(gpu, cuStreamCreate, &device->stream_, HLOCC_CU_STREAM_NON_BLOCKING);
  }));
  return device;
}

StreamDevice::~StreamDevice() {
  if (stream_ == nullptr) return;
  const auto release = [&] {
    for (hlocc_cu_event event : events_.all)
      HLOCC_CUDA_CALL(gpu_, cuEventDestroy_v2, event).IgnoreError();
    return HLOCC_CUDA_CALL(gpu_, cuStreamDestroy_v2, stream_);
  };
  gpu_.InContext(release).IgnoreError();
}

absl::StatusOr<std::shared_ptr<std::byte>> StreamDevice::AllocateBytes(int64_t bytes, Use) {
  if (bytes == 0) return std::shared_ptr<std::byte>();  // The driver refuses to allocate none.
  hlocc_cu_pointer memory = 0;
  const absl::Status status =
      gpu_.InContext([&] { return HLOCC_CUDA_CALL(gpu_, cuMemAlloc_v2, &memory, bytes); });
  if (!status.ok())
    return Prefixed(Format("cannot allocate {}: ", FormatBytes(static_cast<double>(bytes))),
                    status);
  return std::shared_ptr<std::byte>(std::bit_cast<std::byte*>(memory), [&gpu = gpu_](void* data) {
    const auto release = [&] { return HLOCC_CUDA_CALL(gpu, cuMemFree_v2, AddressOf(data)); };
    gpu.InContext(release).IgnoreError();
  });
}

absl::Status StreamDevice::CopyFromHost(const void* from, void* to, int64_t bytes) {
  return gpu_.InContext([&] {
    HLOCC_RETURN_IF_ERROR(
        HLOCC_CUDA_CALL(gpu_, cuMemcpyHtoDAsync_v2, AddressOf(to), from, bytes, stream_));
    return Wait();
  });
}

absl::Status StreamDevice::CopyToHost(const void* from, void* to, int64_t bytes) {
  return gpu_.InContext([&] {
    HLOCC_RETURN_IF_ERROR(
        HLOCC_CUDA_CALL(gpu_, cuMemcpyDtoHAsync_v2, to, AddressOf(from), bytes, stream_));
    return Wait();
  });
}

}  // namespace hlocc
