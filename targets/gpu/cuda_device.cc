#include "targets/gpu/cuda_device.h"

#include <mutex>

#include "lib/support/containment.h"
#include "lib/support/diagnostic.h"
#include "lib/support/remedy.h"
#include "targets/execution/call_context.h"
#include "targets/gpu/sim/simulator.h"

namespace hlocc {

absl::StatusOr<const CudaDevice*> CudaDevice::Open(CudaDriver driver) {
  auto device = std::make_unique<CudaDevice>();
  device->is_simulated_ = driver == CudaDriver::kSimulated;
  CallContext context;
  if (hlocc_gpu_open(&device->cuda_, device->is_simulated_ ? sim::FindDriverFunction : nullptr,
                     &context) != HLOCC_OK) {
    return WithRemedy(Remedy::kSimulateGpu,
                      UnsupportedError("{}", Printable(context.error_message)));
  }
  int first = 0;
  HLOCC_RETURN_IF_ERROR(HLOCC_CUDA_CALL(*device, cuDeviceGet, &first, 0));
  HLOCC_RETURN_IF_ERROR(
      HLOCC_CUDA_CALL(*device, cuDevicePrimaryCtxRetain, &device->context_, first));
  HLOCC_RETURN_IF_ERROR(device->InContext([&] {
    const int status = hlocc_gpu_capability(&device->cuda_, &device->sm_, &context);
    return status == HLOCC_OK ? absl::OkStatus() : device->Failure(status, context.error_message);
  }));
  return device.release();
}

absl::StatusOr<const CudaDevice*> CudaDevice::Get(CudaDriver driver) {
  // A failure is not remembered, since the card may only have been full or busy.
  static std::mutex mutex;
  static const CudaDevice* simulated = nullptr;
  static const CudaDevice* installed = nullptr;
  const std::lock_guard lock(mutex);
  const CudaDevice*& device = driver == CudaDriver::kSimulated ? simulated : installed;
  if (device == nullptr) {
    HLOCC_ASSIGN_OR_RETURN(device, Open(driver));
  }
  return device;
}

absl::Status CudaDevice::Check(const char* function, hlocc_cu_enum result) const {
  if (result == HLOCC_CUDA_SUCCESS) return absl::OkStatus();
  CallContext context;
  const int code = hlocc_gpu_check(&cuda_, function, result, &context);
  return Failure(code, context.error_message);
}

absl::Status CudaDevice::Failure(int code, std::string_view message) const {
  const std::string fault = is_simulated_ ? sim::LastFault() : "";
  return {StatusCodeOf(code),
          Format("{}{}{}", Printable(message), fault.empty() ? "" : ": ", fault)};
}

absl::Status CudaDevice::InContext(absl::FunctionRef<absl::Status()> work) const {
  HLOCC_RETURN_IF_ERROR(HLOCC_CUDA_CALL(*this, cuCtxPushCurrent_v2, context_));
  absl::Status status = CatchFailures(work);
  hlocc_cu_context popped = nullptr;
  status.Update(HLOCC_CUDA_CALL(*this, cuCtxPopCurrent_v2, &popped));
  return status;
}

}  // namespace hlocc
