#include "targets/gpu/kernels/gpu_kernel_table.h"

#include "passes/planning/fingerprint.h"
#include "targets/gpu/kernels/emitters.h"

namespace hlocc {
namespace {

constexpr int64_t kMaxBlocks = INT32_MAX;
constexpr int64_t kMaxParameterBytes = 32764;

absl::Status CheckLimits(const Instruction& inst, const Launch& launch) {
  if (launch.grid[0] > kMaxBlocks) {
    return LimitErrorAt(
        inst.location(),
        "{} is too large for a GPU: it needs {} blocks of threads, and a launch has at most {}",
        inst.opcode(), launch.grid[0], kMaxBlocks);
  }
  const int64_t max_arrays = (kMaxParameterBytes - 4 * std::ssize(launch.scalars)) / 8;
  if (std::ssize(launch.arrays) > max_arrays) {
    return LimitErrorAt(
        inst.location(),
        "{} is too large for a GPU: it needs {} arrays at once, and a launch has at most {}",
        inst.opcode(), launch.arrays.size(), max_arrays);
  }
  return absl::OkStatus();
}

void EmitKernel(GpuJob& job) {
#define HLOCC_KERNEL(Name, spelling) \
  if (job.plan().kind == KernelKind::k##Name) Emit##Name##Kernel(job);
#include "lib/ir/kernel_kinds.def"
}

}  // namespace

const std::vector<Launch>& GpuKernelTable::LaunchesOf(const Instruction& inst,
                                                      const std::optional<Residence>& residence) {
  std::string key = Fingerprint(inst);
  if (residence) {
    key += '@';
    for (bool is_shared : residence->is_shared) key += is_shared ? 's' : 'g';
  }
  auto [found, is_new] = launches_.try_emplace(std::move(key));
  if (is_new) {
    const Kernel kernel(inst);
    GpuJob job{module_, device_, {.fp = fp_}, kernel, residence};
    EmitKernel(job);
    for (const Launch& launch : job.launches) status_.Update(CheckLimits(inst, launch));
    found->second = std::move(job.launches);
  }
  return found->second;
}

}  // namespace hlocc
