#include "targets/gpu/kernels/attention_block.h"

#include "targets/gpu/kernels/product_shared_tile.h"

namespace hlocc {

AttentionBlock::AttentionBlock(GpuFunction& function, const AttentionForm& form,
                               const AttentionLayout& layout, IndexExpr batch, IndexExpr tile)
    : f(function), form(form), layout(layout), batch(std::move(batch)), tile(std::move(tile)) {
  const Index thread = AsVariables(f.loops(), f.thread(), {layout.warps, kWarpSize});
  warp = thread[0];
  lane = thread[1];
  const Index holder = AsVariables(f.loops(), lane, {kSquare, kSquare / kPair});
  line = holder[0];
  quarter = holder[1];
}

}  // namespace hlocc
