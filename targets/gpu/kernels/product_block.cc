#include "targets/gpu/kernels/product_block.h"

namespace hlocc {

Read ProductBlock::ReadRun(int side, const IndexExpr& across, const IndexExpr& depth, int run_lanes,
                           int index_lanes) const {
  IndexContext& indices = f.indices();
  std::vector<Guard> guards;
  auto confine = [&](const IndexExpr& first, int64_t extent, bool has_run) {
    return Confine(indices, first, has_run ? run_lanes : 1, extent, guards) +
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
