#include "targets/gpu/kernels/product_block.h"

namespace hlocc {

Read ProductBlock::ReadRun(int side, const IndexExpr& across, const IndexExpr& depth, int run_lanes,
                           int index_lanes) const {
  IndexContext& indices = f.indices();
  std::vector<Guard> guards;
  auto confine = [&](const IndexExpr& first, int64_t extent, bool has_run) {
    const int lanes = has_run ? run_lanes : 1;
    return Confine(indices, first, lanes, RoundUp(extent, lanes), guards) +
           indices.Lane(has_run ? index_lanes : 1);
  };
  const bool along_depth = plan.operands[side].along_depth;
  const IndexExpr line = confine(origin[side] + across, matrices.extent(side), !along_depth);
  const IndexExpr step = confine(FirstDepth() + depth, matrices.depth(), along_depth);
  Read read = matrices.ReadSource(indices, side, batch, line, step,
                                  [&](const Instruction* array, const Index& index, int64_t limit) {
                                    return f.emitter().ReadIndex(array, index, limit);
                                  });
  read.guards.insert(read.guards.end(), guards.begin(), guards.end());
  return read;
}

ProductBlock PlaceBlock(GpuFunction& f, const ProductMatrices& matrices, const GpuProductPlan& plan,
                        const IndexExpr& item) {
  LoopBuilder& loops = f.loops();
  const Sides<int64_t> tiles = {CeilDiv(matrices.extent(0), plan.tile(0)),
                                CeilDiv(matrices.extent(1), plan.tile(1))};
  const Index at = AsVariables(loops, item, {plan.splits, matrices.batches(), tiles[0] * tiles[1]});
  // The tile, if it is in one of `count` bands of `rows` rows from row `first` on.
  auto in_bands = [&](int64_t first, int64_t count, int64_t rows) -> Sides<IndexExpr> {
    const Dims sizes = {count, tiles[1], rows};
    const Index in = f.indices().Delinearize(
        f.indices().Clamp(at[2] - first * tiles[1], {0, Product(sizes) - 1}), sizes);
    return {in[0] * rows + in[2] + first, in[1]};
  };
  const int64_t band = std::min(plan.band, tiles[0]);
  const int64_t whole = tiles[0] / band * band;
  Sides<IndexExpr> tile = in_bands(0, whole / band, band);
  for (int side : {0, 1}) {
    if (whole < tiles[0]) {
      const IndexExpr in_last = in_bands(whole, 1, tiles[0] - whole)[side];
      llvm::Value* is_whole = loops.Holds({{Guard{at[2], {0, whole * tiles[1] - 1}}}}).value;
      llvm::Value* first = loops.Evaluate(tile[side]).value;
      llvm::Value* either = f.ir().CreateSelect(is_whole, first, loops.Evaluate(in_last).value);
      tile[side] = loops.Bind(loops.Here(either), {0, tiles[side] - 1});
    }
    tile[side] = AsVariable(loops, tile[side], tiles[side]) * plan.tile(side);
  }
  return {f, matrices, plan, at[0], at[1], tile};
}

void SumInBlock(llvm::IRBuilder<>& b, Values& sums, size_t count, bool in_registers,
                absl::FunctionRef<void()> inside) {
  llvm::Type* type = sums[0]->getType();
  llvm::BasicBlock& entry = b.GetInsertBlock()->getParent()->getEntryBlock();
  llvm::Value* waiting =
      llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(llvm::ArrayType::get(type, count));
  auto place = [&](size_t i) { return b.CreateConstGEP1_64(type, waiting, i); };
  for (size_t i = 0; i < count; ++i) {
    b.CreateStore(sums[i], place(i), /*isVolatile=*/!in_registers);
    sums[i] = llvm::Constant::getNullValue(type);
  }
  inside();
  for (size_t i = 0; i < count; ++i) {
    sums[i] = b.CreateFAdd(b.CreateLoad(type, place(i), /*isVolatile=*/!in_registers), sums[i]);
  }
}

void KeepRolled(llvm::IRBuilder<>& b) {
  llvm::LLVMContext& context = b.getContext();
  llvm::MDNode* loop = llvm::MDNode::getDistinct(
      context, {nullptr, llvm::MDNode::get(
                             context, llvm::MDString::get(context, "llvm.loop.unroll.disable"))});
  loop->replaceOperandWith(0, loop);
  b.GetInsertBlock()->getSinglePredecessor()->getTerminator()->setMetadata(
      llvm::LLVMContext::MD_loop, loop);
}

}  // namespace hlocc
