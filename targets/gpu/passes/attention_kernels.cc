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
  auto pays = [&](const SweepSizes& sweep) {
    const int64_t rows = sweep.batches * sweep.rows;
    const bool is_quicker =
        std::min(sweep.rows, sweep.keys) >= t::kMinSweptSide &&
        rows * sweep.keys >= t::kMinSweptScores &&
        (rows >= t::kSweptRowsToFill * device.multiprocessors || sweep.keys <= t::kMaxKeysIfIdle);
    return sweep.keys <= t::kMaxSweptKeys && (always || is_quicker);
  };
  return FuseAttention(module, {multiplies, pays, t::kMaxSweptWidth, fp});
}

absl::StatusOr<bool> LegalizeGpuAttention(Module& module, const GpuDevice& device, FpMode fp) {
  return LegalizeAttention(module, [&](const Instruction& fusion) {
    return CheckAttention(AttentionForm::Of(Kernel(fusion)).value(), device, fp);
  });
}

}  // namespace hlocc
