#include "targets/gpu/kernels/attention_multiplier.h"

#include "targets/gpu/kernels/product_block.h"

namespace hlocc {

// This seldom runs, so it is a loop over the keys of each square.
void AttentionMultiplier::AccumulateByKeys(const Instruction* matrix, const Pairs& weights,
                                           Pairs& sums, const IndexExpr& stage) {
  constexpr int64_t kQuarters = kSquare / kPair;
  LoopBuilder& loops = f_.loops();
  ElementwiseEmitter& arithmetic = f_.emitter().arithmetic();
  StagedMatrix& values = Find(keys_, matrix);
  const int64_t columns = std::ssize(sums[0]);
  Values carried;
  for (const Values& row : sums) carried.insert(carried.end(), row.begin(), row.end());

  auto number = [&](const IndexExpr& e) {
    return b_.CreateTrunc(loops.Evaluate(e).value, b_.getInt32Ty());
  };
  auto add_key = [&](int64_t j, const IndexExpr& key) {
    llvm::Value* owner = number(block_.line * kQuarters + f_.indices().FloorDiv(key, kPair));
    llvm::Value* is_odd = b_.CreateTrunc(number(key), b_.getInt1Ty());
    Values factors;
    for (const Values& row : weights) {
      const Values own = ScalarsOf(b_, {row[j]});
      llvm::Value* weight = f_.ShuffleFrom(b_.CreateSelect(is_odd, own[1], own[0]), owner);
      factors.push_back(Splat(b_, weight, kPair));
    }
    for (int64_t column = 0; column < columns; ++column) {
      llvm::Value* pointer = values.Pointer(stage, key + j * kSquare,
                                            (block_.quarter + column * kQuarters) * kRegisterBytes);
      llvm::Value* word = b_.CreateAlignedLoad(StorageType(b_.getContext(), values.type(), kPair),
                                               pointer, llvm::Align(kRegisterBytes));
      llvm::Value* pair = arithmetic.Convert(arithmetic.FromStorage(word, values.type()),
                                             values.type(), ElementType::kF32);
      for (int64_t i = 0; i < block_.row_squares(); ++i) {
        llvm::Value*& sum = carried[i * columns + column];
        sum = b_.CreateIntrinsic(llvm::Intrinsic::fma, {sum->getType()}, {factors[i], pair, sum});
      }
    }
  };
  for (int64_t j = 0; j < block_.key_squares(); ++j) {
    loops.For(0, kSquare, {0, kSquare - 1}, carried,
              [&](const IndexExpr& key) { add_key(j, key); });
    KeepRolled(b_);
  }
  for (int64_t n = 0; n < std::ssize(carried); ++n) sums[n / columns][n % columns] = carried[n];
}

}  // namespace hlocc
