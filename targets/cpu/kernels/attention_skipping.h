// Finds the chunks of keys that a panel may pass over, from bounds on its terms (term_bounds.h).
//
// The terms of a maximum are never neutral, so a chunk counts as hidden if they are far below zero.
// After the other chunks, the panel knows whether its maxima outweigh them. If not, as in a row
// that is masked whole, it takes the hidden chunks too.
#pragma once

#include "targets/cpu/kernels/attention_task.h"

namespace hlocc {

class ChunkSkipper {
 public:
  // Surveys the matrices of the batch. Givens are surveyed for each tile.
  ChunkSkipper(SweepTask& task, const IndexExpr& batch);

  // Whether a panel may have to take the hidden chunks after all.
  bool may_reconsider() const;

  void Clear(const SweepPanel& panel);
  // Notes the bounds of a chunk that is.
  llvm::Value* IsHidden(const SweepPanel& panel, const IndexExpr& chunk);
  // Whether the chunks that were hidden so far might change the panel's results.
  llvm::Value* NeedsHidden(const SweepPanel& panel);

 private:
  class Surveyor;

  llvm::Value* Magnitude(const Instruction* matrix, const IndexExpr& batch);

  SweepTask& task_;
  const MaskSources sources_;
  absl::flat_hash_map<const Instruction*, llvm::Value*> magnitudes_;
};

}  // namespace hlocc
