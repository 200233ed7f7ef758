#include "targets/gpu/planning/gpu_device.h"

#include <vector>

namespace hlocc {
namespace {

constexpr int64_t kKiB = 1024;
constexpr GpuDevice kDevices[] = {
    {75, 40, 64 * kKiB},   {80, 108, 163 * kKiB}, {86, 84, 99 * kKiB},    {87, 16, 163 * kKiB},
    {89, 128, 99 * kKiB},  {90, 132, 227 * kKiB}, {100, 148, 227 * kKiB}, {103, 148, 227 * kKiB},
    {110, 20, 227 * kKiB}, {120, 170, 99 * kKiB},
};

}  // namespace

absl::StatusOr<GpuDevice> FindGpuDevice(const MachineOptions& machine) {
  // An sm_80, whose blocks ask only for the shared memory that every later GPU has.
  if (machine.gpu_arch.empty()) return GpuDevice{80, 108, 99 * kKiB, 163 * kKiB};
  std::vector<std::string> names;
  for (const GpuDevice& device : kDevices) {
    names.push_back(ArchitectureName(device.sm, /*is_specific=*/false));
    if (machine.gpu_arch == names.back() ||
        machine.gpu_arch == ArchitectureName(device.sm, device.has_warp_groups()))
      return device;
  }
  return Error("unknown GPU architecture '{}'; the architectures are {}", machine.gpu_arch,
               fmt::join(names, ", "));
}

}  // namespace hlocc
