// How one sweep of attention (passes/planning/attention_form.h) is cut up for a CPU.
//
// The lanes of a vector are rows, so a fold along the keys never crosses lanes, and each element of
// the keys and values is broadcast. A panel of such vectors meets a chunk of keys in a tile of
// scores, which stays in the first-level cache until its folds have taken it. Tasks share out the
// panels, and a few of those take turns at each chunk, which is packed once for them all. A panel's
// results do not depend on which others it runs with.
//
// The last panel is filled up with copies of the last row, and the last chunk is short.
#pragma once

#include "lib/compiler/options.h"
#include "passes/planning/attention_masks.h"
#include "targets/cpu/planning/cpu_request.h"

namespace hlocc {

// A slot is a panel's place among those that run together.
struct SweepLayout : SweepPlan, WorkerLayout {
  struct Packed {
    const Instruction* inst;
    ScratchArray array;
  };
  struct Fold {
    ScratchArray totals;  // [slot, column, row]
    // [key, row]: those of a product, or of a maximum that rescales.
    std::optional<ScratchArray> terms;
    ScratchArray hidden;      // [slot]: for a maximum, a bound on the terms that were passed over.
    bool writes_rows = true;  // Whether the lanes of its output are rows, or else columns.
  };

  SweepLayout(const AttentionForm& form, const SweepPlan& plan);

  static const ScratchArray& Find(const std::vector<Packed>& list, const Instruction* inst) {
    return std::ranges::find(list, inst, &Packed::inst)->array;
  }
  int64_t panel_rows() const { return vectors * lanes; }

  int64_t batch_panels;
  int64_t chunks;
  std::vector<Packed> row_matrices;  // [slot, column, row]
  std::vector<Packed> key_matrices;  // [key, column]
  // [lanes + key, row]: the givens that differ from row to row, but lie along the keys.
  std::vector<Packed> turned_givens;
  std::vector<Packed> scores;  // [key, row]
  std::vector<Fold> folds;
  ScratchArray results;     // [lane, column]: of one vector of rows.
  ScratchArray is_pending;  // [slot]: whether the panel may need more chunks.
};

// Of `wanted`, the tasks that have enough rows each to pay for packing the keys.
int64_t LimitAttentionTasks(const Kernel& kernel, int64_t wanted);

inline bool CanSweep(const CpuFeatures& features) {
  return features.has_f64 && !features.has_little_memory;
}
// An error if no plan suits the kernel.
absl::Status CheckAttention(const AttentionForm& form, const CpuFeatures& features, FpMode fp);

}  // namespace hlocc
