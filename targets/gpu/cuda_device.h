// The GPU that this process runs modules on: the first of the installed driver, or the simulator's.
#pragma once

#include <absl/functional/function_ref.h>

#include <string>

#include "lib/compiler/device.h"
#include "lib/support/status.h"
#include "targets/gpu/runtime/executor.h"

namespace hlocc {

enum class CudaDriver : uint8_t { kInstalled, kSimulated };

class CudaDevice {
 public:
  // Opens the driver the first time. The device and its primary context last as long as the
  // process.
  static absl::StatusOr<const CudaDevice*> Get(CudaDriver driver);

  const hlocc_cuda& cuda() const { return cuda_; }
  bool is_simulated() const { return is_simulated_; }
  MemoryKind memory() const { return is_simulated_ ? MemoryKind::kSimulatedGpu : MemoryKind::kGpu; }
  int sm() const { return sm_; }

  // The error of a driver function, and that of a function of the executor.
  absl::Status Check(const char* function, hlocc_cu_enum result) const;
  absl::Status Failure(int code, std::string_view message) const;

  // Runs `work` with the device's context current on this thread.
  absl::Status InContext(absl::FunctionRef<absl::Status()> work) const;

 private:
  static absl::StatusOr<const CudaDevice*> Open(CudaDriver driver);

  hlocc_cuda cuda_ = {};
  hlocc_cu_context context_ = nullptr;
  bool is_simulated_ = false;
  int sm_ = 0;
};

// Calls a driver function, and gives its status.
#define HLOCC_CUDA_CALL(device, function, ...) \
  (device).Check(#function, (device).cuda().function(__VA_ARGS__))

}  // namespace hlocc
