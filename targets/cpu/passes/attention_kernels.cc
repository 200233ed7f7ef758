// What attention (attention_fusion.h) a CPU fuses. Short rows do as well in a tile fusion, which
// has less to pack. Where a fold must wait for another, the scores are computed again, and that
// pays only if a mask hides half of them, or if they would otherwise leave the cache.

#include "passes/kernels/attention_fusion.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/planning/attention_plan.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

bool IsQuicker(std::span<const SweepSizes> folds) {
  const SweepSizes& first = folds[0];
  if (first.rows < t::kMinSweptRows || first.keys < t::kMinSweptKeys) return false;
  if (first.batches * first.rows < t::kMinSweptRowsOfAll) return false;
  const int64_t scores = first.rows * first.keys;
  const int64_t waiting = std::ranges::count_if(folds, &SweepSizes::waits);
  if (waiting == 0) return first.is_masked || scores >= t::kMinSweptScores;
  if (first.is_masked && std::min(first.rows, first.keys) >= t::kMinMaskedSideToSweepAgain)
    return true;
  const bool is_gradient = waiting > 2;
  return is_gradient ? scores >= t::kMinScoresToSweepAgain : first.keys >= t::kMinKeysToSweepAgain;
}

}  // namespace

absl::StatusOr<bool> FuseCpuAttention(Module& module, const CpuFeatures& features, FpMode fp,
                                      bool always) {
  auto multiplies = [&](const Instruction&, ElementType, int64_t width) {
    const bool is_quick = width >= t::kMinQuickWidth && width <= t::kMaxQuickWidth;
    return CanSweep(features) && width <= t::kMaxSweptWidth && (always || is_quick);
  };
  auto pays = [&](std::span<const SweepSizes> folds) {
    return always || (features.has_vectors && !features.wants_small_code && IsQuicker(folds));
  };
  return FuseAttention(module, {multiplies, pays, t::kMaxSweptWidth, fp});
}

}  // namespace hlocc
