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

Pairs AttentionBlock::Zeros(int64_t columns) const {
  llvm::Type* pair = RegisterType(f.ir().getContext(), ElementType::kF32, kPair);
  return {static_cast<size_t>(row_squares()),
          Values(columns / kSquare, llvm::Constant::getNullValue(pair))};
}

Values ScalarsOf(llvm::IRBuilder<>& b, const Values& vectors) {
  Values scalars;
  for (llvm::Value* vector : vectors) {
    for (int i = 0; i < LanesOf(vector); ++i) scalars.push_back(SliceLanes(b, vector, i, 1));
  }
  return scalars;
}

}  // namespace hlocc
