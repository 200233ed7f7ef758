// Bounds on the terms of a block's tile of scores (term_bounds.h). Those on arrays come from the
// tables that a launch before it has filled (attention_plan.h).
#pragma once

#include "targets/codegen/elements/term_bounds.h"
#include "targets/gpu/kernels/attention_block.h"

namespace hlocc {

class TileBounds : public TermBounds {
 public:
  TileBounds(const AttentionBlock& block, const IndexExpr& slab);

 private:
  Bounds Surveyed(const Instruction* inst, Directions directions) override;

  const AttentionBlock& block_;
  IndexExpr slab_;
};

// Emits the launch that fills the tables, if there are any.
void EmitSurveys(GpuJob& job, const AttentionLayout& layout);

}  // namespace hlocc
