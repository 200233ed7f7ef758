#include "targets/cpu/kernels/bf16_pairs.h"

namespace hlocc {
namespace {

constexpr int kFractionBits = 7;
constexpr int kBias = 127;
constexpr int kScannedLanes = 32;

// Of `count` vectors of `lanes` elements, which start at `offset` of their number.
llvm::Value* LeastExponent(ProductTask& task, const ArrayRef& array, const IndexExpr& count,
                           int lanes, absl::FunctionRef<IndexExpr(const IndexExpr&)> offset) {
  llvm::IRBuilder<>& b = task.b;
  llvm::Type* type = llvm::FixedVectorType::get(b.getInt16Ty(), RegisterLanes(lanes));
  Values least = {llvm::Constant::getAllOnesValue(type)};
  task.loops.For(0, count, {0, count.Range().hi - 1}, least, [&](const IndexExpr& i) {
    llvm::Value* bits = LoadHere(task.loops, array, offset(i) + task.indices.Lane(lanes));
    bits = Shuffle(b, bits, nullptr, RegisterLanes(lanes), [&](int lane) { return lane % lanes; });
    // Without its sign and less one, a zero is the largest.
    bits = b.CreateSub(b.CreateShl(bits, 1), llvm::ConstantInt::get(type, 1));
    least[0] = b.CreateBinaryIntrinsic(llvm::Intrinsic::umin, least[0], bits);
  });
  llvm::Value* all = b.CreateZExt(b.CreateIntMinReduce(least[0]), b.getInt32Ty());
  return b.CreateLShr(b.CreateAdd(all, b.getInt32(1)), kFractionBits + 1);
}

llvm::Value* LeastExponentOfRows(ProductTask& task, const ProductItem& tile) {
  const ArrayRef& rows = task.packed_rows;
  if (task.plan.pack_rows == Packing::kAcross) {
    const IndexExpr in_band = task.indices.Mod(tile.local, task.plan.band);
    return LeastExponent(task, rows, task.depth, static_cast<int>(task.plan.rows) * task.steps,
                         [&](const IndexExpr& step) { return rows.Offset({in_band, step, 0}); });
  }
  const int64_t size = Product(rows.sizes);
  const int lanes = static_cast<int>(std::min<int64_t>(size, kScannedLanes));
  return LeastExponent(task, rows, CeilDiv(size, lanes), lanes, [&](const IndexExpr& i) {
    return task.indices.Clamp(i * lanes, {0, size - lanes});
  });
}

}  // namespace

bool GuardsDenormals(const ProductTask& task) {
  return task.multiplier.TakesBf16() && task.job.arithmetic.fp != FpMode::kFast;
}

llvm::Value* LeastExponentOfColumns(ProductTask& task) {
  const int64_t in_panel = task.depth * task.plan.panel_width() * task.steps / kScannedLanes;
  return LeastExponent(task, task.packed_columns, task.block.panels.count * in_panel, kScannedLanes,
                       [](const IndexExpr& i) { return i * kScannedLanes; });
}

llvm::Value* MeetsNoDenormal(ProductTask& task, const ProductItem& tile,
                             llvm::Value* least_of_columns) {
  llvm::IRBuilder<>& b = task.b;
  llvm::Value* least_of_rows = LeastExponentOfRows(task, tile);
  constexpr int kLeastSum = 2 * (kBias + kFractionBits) + (1 - kBias);
  return b.CreateAnd(
      {b.CreateIsNotNull(least_of_rows), b.CreateIsNotNull(least_of_columns),
       b.CreateICmpUGE(b.CreateAdd(least_of_rows, least_of_columns), b.getInt32(kLeastSum))});
}

llvm::Value* HighHalves(llvm::IRBuilder<>& b, llvm::Value* floats) {
  llvm::Type* type = floats->getType();
  llvm::Value* bits = b.CreateBitCast(floats, type->getWithNewType(b.getInt32Ty()));
  return b.CreateTrunc(b.CreateLShr(bits, 16), type->getWithNewType(b.getInt16Ty()));
}

llvm::Value* OneOfEachPair(llvm::IRBuilder<>& b, llvm::Value* pairs, llvm::Value* which) {
  const int count = LanesOf(pairs) / 2;
  llvm::Value* words = b.CreateBitCast(pairs, llvm::FixedVectorType::get(b.getInt32Ty(), count));
  llvm::Value* shift = b.CreateShl(b.CreateTrunc(which, b.getInt32Ty()), 4);
  words = b.CreateAnd(b.CreateShl(words, Splat(b, shift, count)), 0xffff0000);
  return b.CreateBitCast(words, llvm::FixedVectorType::get(b.getFloatTy(), count));
}

}  // namespace hlocc
