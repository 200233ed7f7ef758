// Threads can share a fold only if its steps may be taken in any order (reducer.h). Any other long
// fold with few results would keep a few threads busy and the device idle. This pass rewrites it as
// a tree of elementwise code.

#include "lib/analysis/index_map.h"
#include "lib/analysis/reducer.h"
#include "passes/common/fold_trees.h"
#include "passes/planning/sequential.h"
#include "targets/gpu/passes/gpu_passes.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = gpu_tuning;

Instruction* BuildTree(Builder& b, Instruction* fold) {
  if ((!MatchCumulative(*fold) && !fold->Is(Opcode::kReduce)) || CanFoldAcrossLanes(*fold))
    return nullptr;
  const int64_t steps = Product(FoldSizes(*fold));
  const int64_t elements = fold->operand(0)->shape().element_count();
  if (steps < t::kMinTreeSteps || elements == 0 || elements / steps > t::kMaxIndependentFolds)
    return nullptr;
  return FoldByTree(b, *fold, t::kMaxStepsAfterTree);
}

}  // namespace

absl::StatusOr<bool> BuildReductionTrees(Module& module) {
  return RewriteSequential(module, BuildTree);
}

}  // namespace hlocc
