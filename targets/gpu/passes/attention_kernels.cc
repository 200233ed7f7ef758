// What attention (attention_fusion.h) a GPU fuses. A sweep reads the keys again, which with few
// rows, as in a step of decoding, costs more than the scores do. And one block walks all the keys
// of its rows, so many keys need rows enough to fill the device.

#include "passes/kernels/attention_fusion.h"
#include "targets/gpu/passes/gpu_passes.h"
#include "targets/gpu/planning/attention_plan.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {

namespace t = gpu_tuning;

absl::StatusOr<bool> FuseGpuAttention(Module& module, const GpuDevice& device, FpMode fp,
                                      bool always) {
  auto multiplies = [&](const Instruction& dot, ElementType type, int64_t width) {
    return CanMultiplyInSweep(dot, type, width, device, fp);
  };
  auto pays = [&](std::span<const SweepSizes> sweeps) {
    const SweepSizes& any = sweeps[0];
    const int64_t scores = any.batches * any.rows * any.keys;
    int64_t keys = 0;
    for (const SweepSizes& sweep : sweeps) {
      if (sweep.keys > t::kMaxSweptKeys) return false;
      keys += sweep.keys;
    }
    // A block could walk so many in the time that a fold of stored scores takes.
    const int64_t affordable =
        t::kKeysInLaunchTime + scores / (t::kSweptRowsToFill * device.multiprocessors);
    return always || (std::min(any.rows, any.keys) >= t::kMinSweptSide &&
                      any.rows * any.keys >= t::kMinSweptMatrix && scores >= t::kMinSweptScores &&
                      keys <= affordable * std::ssize(sweeps));
  };
  return FuseAttention(module, {multiplies, pays, t::kMaxSweptWidth, fp});
}

absl::StatusOr<bool> LegalizeGpuAttention(Module& module, const GpuDevice& device, FpMode fp) {
  return LegalizeAttention(module, [&](const Instruction& fusion) {
    return CheckAttention(AttentionForm::Of(Kernel(fusion)).value(), device, fp);
  });
}

}  // namespace hlocc
