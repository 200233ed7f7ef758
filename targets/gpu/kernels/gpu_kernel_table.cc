#include "targets/gpu/kernels/gpu_kernel_table.h"

#include "passes/planning/fingerprint.h"
#include "passes/planning/kernel_kind.h"
#include "targets/gpu/kernels/emitters.h"

namespace hlocc {
namespace {

constexpr int64_t kMaxBlocks = INT32_MAX;
constexpr int64_t kMaxParameterBytes = 32764;

absl::Status CheckLimits(const Instruction& inst, const Launch& launch) {
  if (launch.grid[0] > kMaxBlocks) {
    return ErrorAt(
        inst.location(),
        "{} is too large for a GPU: it needs {} blocks of threads, and a launch has at most {}",
        inst.opcode(), launch.grid[0], kMaxBlocks);
  }
  const int64_t max_arrays = (kMaxParameterBytes - 4 * std::ssize(launch.scalars)) / 8;
  if (std::ssize(launch.arrays) > max_arrays) {
    return ErrorAt(
        inst.location(),
        "{} is too large for a GPU: it needs {} arrays at once, and a launch has at most {}",
        inst.opcode(), launch.arrays.size(), max_arrays);
  }
  return absl::OkStatus();
}

void EmitKernel(GpuJob& job) {
  switch (KindOf(job.kernel)) {
    case KernelKind::kLoop:
      if (!EmitTransposeKernel(job)) EmitLoopKernel(job);
      return;
    case KernelKind::kProduct:
      return job.residence ? EmitLoopKernel(job) : EmitProductKernel(job);
    case KernelKind::kUpdate:
      return EmitUpdateKernel(job);
    case KernelKind::kScatter:
      return EmitScatterKernel(job);
    case KernelKind::kSelectAndScatter:
      return EmitSelectAndScatterKernel(job);
    case KernelKind::kCumulative:
      return EmitCumulativeKernel(job);
    case KernelKind::kLibrary:
      return EmitLibraryKernel(job);
    case KernelKind::kTiles:
      return EmitTileKernel(job);
  }
}

}  // namespace

const KernelCode& GpuKernelTable::CodeFor(const Instruction& inst,
                                          const std::optional<Residence>& residence) {
  std::string key = Fingerprint(inst);
  GpuDevice device = device_;
  if (residence) {
    key += '@';
    for (bool is_shared : residence->is_shared) key += is_shared ? 's' : 'g';
    // There is one block to fill.
    device.multiprocessors = 1;
    device.threads_to_fill = kBlockThreads / 2;
  }
  auto [found, is_new] = code_.try_emplace(std::move(key));
  if (is_new) {
    const Kernel kernel(inst);
    GpuJob job{
        module_, device, {.fp = fp_, .has_bf16_conversions = device.sm >= 80}, kernel, residence};
    EmitKernel(job);
    for (const Launch& launch : job.code.launches) status_.Update(CheckLimits(inst, launch));
    found->second = std::move(job.code);
  }
  return found->second;
}

}  // namespace hlocc
