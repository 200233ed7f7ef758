#include "targets/codegen/elements/array_access.h"

#include "targets/codegen/arithmetic/elementwise.h"

namespace hlocc {
namespace {

// Up to this stride, loading everything between the lanes beats loading them one by one.
constexpr int64_t kMaxShuffledStride = 4;
constexpr int kCacheLineBytes = 64;

class Accessor {
 public:
  Accessor(LoopBuilder& loops, const ArrayRef& array)
      : loops_(loops),
        b_(loops.ir()),
        array_(array),
        scalar_(StorageType(b_.getContext(), array.type)),
        align_(ByteWidth(ComponentType(array.type))) {}

  llvm::Value* Load(const IndexExpr& offset) {
    const int lanes = offset.lanes();
    const int width = RegisterLanes(lanes);
    const std::optional<StridedOffset> strided = AsStrided(offset);
    if (!strided) return b_.CreateMaskedGather(Type(width), Pointers(offset), align_);
    const auto stride = strided->stride;
    if (stride == 1 && lanes > 1) PrefetchCompanions(strided->first, lanes);
    if (std::abs(stride) <= kMaxShuffledStride) {
      const int span = static_cast<int>((lanes - 1) * std::abs(stride) + 1);
      const int first = stride < 0 ? span - 1 : 0;
      return Shuffle(b_, LoadRun(strided->first - first, span), nullptr, width, [&](int i) {
        return stride == 1 ? i : first + static_cast<int>(std::min(i, lanes - 1) * stride);
      });
    }
    llvm::Value* vector = llvm::Constant::getNullValue(Type(width));
    for (int i = 0; i < lanes; ++i) {
      vector = b_.CreateInsertElement(vector, LoadRun(strided->first + i * stride, 1), i);
    }
    return vector;
  }

  void Store(const IndexExpr& offset, llvm::Value* value) {
    const int lanes = offset.lanes();
    value = Splat(b_, value, RegisterLanes(lanes));
    const std::optional<StridedOffset> strided = AsStrided(offset);
    if (!strided) {
      std::vector<llvm::Constant*> mask(LanesOf(value), b_.getFalse());
      std::fill_n(mask.begin(), lanes, b_.getTrue());
      b_.CreateMaskedScatter(value, Pointers(offset), align_, llvm::ConstantVector::get(mask));
      return;
    }
    for (int done = 0; done < lanes;) {
      // LLVM would store a wider vector last register first, against the grain of the cache.
      const int most = strided->stride == 1 ? kCacheLineBytes / ByteWidth(array_.type) : 1;
      const int count = std::min(LargestPiece(lanes - done), most);
      llvm::Value* piece = SliceLanes(b_, value, done, count);
      const IndexExpr start = strided->first + done * strided->stride;
      b_.CreateAlignedStore(piece, Pointer(start), AlignAt(start));
      done += count;
    }
  }

  llvm::Value* Pointer(const IndexExpr& offset) {
    return loops_.Address(array_.base, scalar_, offset).value;
  }

 private:
  static int LargestPiece(int count) { return std::bit_floor(static_cast<unsigned>(count)); }

  void PrefetchCompanions(const IndexExpr& first, int lanes) {
    for (const auto& [companion, distance] : array_.companions) {
      for (int lane = 0; lane < lanes; lane += kCacheLineBytes / ByteWidth(companion.type)) {
        Prefetch(loops_, companion, first + distance + lane, /*soon=*/false);
      }
    }
  }

  llvm::Align AlignAt(const IndexExpr& offset) const {
    return std::max(align_,
                    llvm::Align(KnownMultiple(offset * ByteWidth(array_.type), array_.alignment)));
  }

  llvm::Type* Type(int lanes) { return StorageType(b_.getContext(), array_.type, lanes); }

  llvm::Value* Pointers(const IndexExpr& offset) {
    return b_.CreateGEP(scalar_, array_.base, loops_.Evaluate(offset).value);
  }

  // `count` neighbours, in the first lanes of a vector.
  llvm::Value* LoadRun(const IndexExpr& first, int count) {
    const int head = LargestPiece(count);
    llvm::Value* front = b_.CreateAlignedLoad(Type(head), Pointer(first), AlignAt(first));
    if (head == count) return front;
    // The second load overlaps the first rather than pass the end.
    const int tail = RegisterLanes(count - head);
    llvm::Value* back = b_.CreateAlignedLoad(Type(tail), Pointer(first + (count - tail)), align_);
    return Shuffle(b_, front, SliceLanes(b_, back, 0, head), 2 * head, [&](int i) {
      return i < head ? i : head + std::min(i, count - 1) - (count - tail);
    });
  }

  LoopBuilder& loops_;
  llvm::IRBuilder<>& b_;
  const ArrayRef& array_;
  llvm::Type* scalar_;
  llvm::Align align_;
};

}  // namespace

ArrayRef ArrayRef::Of(llvm::Value* base, const Shape& shape) {
  return {base, shape.type(), shape.dims()};
}

IndexExpr ArrayRef::Offset(const Index& index) const {
  return Linearize(index, sizes) - Linearize(origin, sizes);
}

Placed Load(LoopBuilder& loops, const ArrayRef& array, const IndexExpr& offset) {
  return loops.Place(std::max(offset.level(), loops.fence()),
                     [&] { return LoadHere(loops, array, offset); });
}

llvm::Value* LoadHere(LoopBuilder& loops, const ArrayRef& array, const IndexExpr& offset) {
  if (Product(array.sizes) == 0) {
    return llvm::Constant::getNullValue(StorageType(loops.ir().getContext(), array.type));
  }
  return Accessor(loops, array).Load(offset);
}

void Store(LoopBuilder& loops, const ArrayRef& array, const IndexExpr& offset, llvm::Value* value) {
  Accessor(loops, array).Store(offset, value);
}

void Prefetch(LoopBuilder& loops, const ArrayRef& array, const IndexExpr& offset, bool soon) {
  llvm::IRBuilder<>& b = loops.ir();
  b.CreateIntrinsic(llvm::Intrinsic::prefetch, {b.getPtrTy()},
                    {Accessor(loops, array).Pointer(offset), /*write=*/b.getInt32(0),
                     /*locality=*/b.getInt32(soon ? 3 : 2), /*data=*/b.getInt32(1)});
}

}  // namespace hlocc
