#include "targets/gpu/kernels/attention_skipping.h"

#include "targets/gpu/kernels/attention_bounds.h"

namespace hlocc {
namespace {

// The first and the last of some slabs, and how many there are, in three of a loop's values.
class SlabTally {
 public:
  static constexpr size_t kValues = 3;

  SlabTally(GpuFunction& f, std::span<llvm::Value*> values)
      : f_(f), b_(f.ir()), begin_(values[0]), end_(values[1]), count_(values[2]) {}

  static Values Empty(llvm::IRBuilder<>& b) {
    return {b.getInt32(INT32_MAX), b.getInt32(0), b.getInt32(0)};
  }

  void AddIf(llvm::Value* condition, llvm::Value* slab) {
    const Values empty = Empty(b_);
    Merge(b_.CreateSelect(condition, slab, empty[0]),
          b_.CreateSelect(condition, b_.CreateAdd(slab, b_.getInt32(1)), empty[1]),
          b_.CreateZExt(condition, b_.getInt32Ty()));
  }

  // Of the whole warp's: the least range that has them all. If `is_solid`, it must have no others,
  // or else is empty.
  SlabRange Range(bool is_solid) {
    for (int mask = 1; mask < kWarpSize; mask *= 2) {
      llvm::Value* begin = f_.ShuffleXor(begin_, mask);
      llvm::Value* end = f_.ShuffleXor(end_, mask);
      Merge(begin, end, is_solid ? f_.ShuffleXor(count_, mask) : b_.getInt32(0));
    }
    llvm::Value* begin = b_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, begin_, end_);
    llvm::Value* end =
        is_solid ? b_.CreateSelect(b_.CreateICmpEQ(b_.CreateSub(end_, begin), count_), end_, begin)
                 : end_;
    // From these, ptxas knows that the whole warp has the same.
    return {f_.ShuffleFrom(begin, b_.getInt32(0)), f_.ShuffleFrom(end, b_.getInt32(0))};
  }

 private:
  void Merge(llvm::Value* begin, llvm::Value* end, llvm::Value* count) {
    begin_ = b_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, begin_, begin);
    end_ = b_.CreateBinaryIntrinsic(llvm::Intrinsic::umax, end_, end);
    count_ = b_.CreateAdd(count_, count);
  }

  GpuFunction& f_;
  llvm::IRBuilder<>& b_;
  llvm::Value*& begin_;
  llvm::Value*& end_;
  llvm::Value*& count_;
};

}  // namespace

llvm::Value* SlabRange::Has(LoopBuilder& loops, const IndexExpr& slab) const {
  llvm::IRBuilder<>& b = loops.ir();
  llvm::Value* number = b.CreateTrunc(loops.Evaluate(slab).value, b.getInt32Ty());
  llvm::Value* distance = b.CreateSub(number, begin);
  return b.CreateICmpULT(distance, b.CreateSub(end, begin));
}

VisibleSlabs FindVisibleSlabs(const AttentionBlock& block) {
  GpuFunction& f = block.f;
  llvm::IRBuilder<>& b = f.ir();
  const std::vector<AttentionForm::Fold>& folds = block.form.folds;
  const int64_t slabs = block.layout.slabs;
  Values carried(folds.size(), llvm::ConstantFP::getInfinity(b.getFloatTy(), /*Negative=*/true));
  for (int i = 0; i < 2; ++i) std::ranges::copy(SlabTally::Empty(b), std::back_inserter(carried));
  SlabTally needed(f, std::span(carried).subspan(folds.size()));
  SlabTally open(f, std::span(carried).last(SlabTally::kValues));

  const int64_t trips = CeilDiv(slabs, kWarpSize);
  f.loops().For(0, trips, {0, trips - 1}, carried, [&](const IndexExpr& trip) {
    const IndexExpr slab = trip * kWarpSize + block.lane;
    TileBounds bounds(block, f.indices().Clamp(slab, {0, slabs - 1}));
    llvm::Value* exists = f.loops().Holds({{Guard{slab, {0, slabs - 1}}}}).value;
    llvm::Value* number = b.CreateTrunc(f.loops().Evaluate(slab).value, b.getInt32Ty());
    llvm::Value* is_hidden = bounds.IsHidden();
    needed.AddIf(b.CreateAnd(exists, b.CreateNot(is_hidden)), number);
    open.AddIf(b.CreateAnd(exists, bounds.IsOpen()), number);
    for (size_t i = 0; i < folds.size(); ++i) {
      if (folds[i].op != Opcode::kMaximum) continue;
      llvm::Value* higher = b.CreateMaximum(carried[i], bounds.Of(folds[i].terms()).hi);
      carried[i] = b.CreateSelect(is_hidden, higher, carried[i]);
    }
  });
  for (size_t i = 0; i < folds.size(); ++i) {
    for (int mask = 1; mask < kWarpSize && folds[i].op == Opcode::kMaximum; mask *= 2)
      carried[i] = b.CreateMaximum(carried[i], f.ShuffleXor(carried[i], mask));
  }
  return {needed.Range(/*is_solid=*/false),
          open.Range(/*is_solid=*/true),
          {carried.begin(), carried.begin() + std::ssize(folds)}};
}

IndexExpr LongestFirst(const AttentionBlock& first, const IndexExpr& turn) {
  LoopBuilder& loops = first.f.loops();
  const int64_t last = first.layout.tiles - 1;
  llvm::Value* reverses = TileBounds(first, first.layout.slabs - 1).IsHidden();
  llvm::Value* backwards = loops.Evaluate(last - turn).value;
  llvm::Value* tile = loops.ir().CreateSelect(reverses, backwards, loops.Evaluate(turn).value);
  return loops.Bind(loops.Here(tile), {0, last});
}

}  // namespace hlocc
