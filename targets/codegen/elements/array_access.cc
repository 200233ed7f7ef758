#include "targets/codegen/elements/array_access.h"

#include <llvm/IR/Module.h>

#include "passes/planning/aligned_run.h"
#include "targets/codegen/arithmetic/elementwise.h"

namespace hlocc {
namespace {

constexpr int kCacheLineBytes = 64;
// A smaller array may be kept in registers, which a masked access would prevent.
constexpr int64_t kMinMaskedBytes = 513;

// `e` for a vector that lies on one side of each clamp's bounds, and within one quotient of each
// division. Where one of the `exceptions` holds, it does not. A vector wholly outside a clamp is
// padding, whose value nothing uses, so it may lie anywhere inside. No other clamp in an address
// has lanes.
std::optional<IndexExpr> Undisturbed(IndexContext& context, const IndexExpr& e, int64_t max_stride,
                                     std::vector<Guard>& exceptions) {
  IndexExpr result = e;
  for (auto [atom, coefficient] : e.terms()) {
    if (atom->lanes == 1 || atom->kind == Atom::kLane) continue;
    if (atom->kind == Atom::kVariable || atom->divisions > 1) return std::nullopt;
    const std::optional<IndexExpr> operand =
        Undisturbed(context, atom->operand, max_stride, exceptions);
    if (!operand) return std::nullopt;
    const auto [first, stride] = AsStrided(*operand).value();
    const bool is_clamp = atom->kind == Atom::kClamp;
    const IndexRange room = is_clamp ? atom->range : IndexRange{0, atom->divisor - 1};
    if (std::abs(stride) > max_stride) return std::nullopt;
    const int64_t span = std::abs(stride) * (operand->lanes() - 1);
    if (room.hi - room.lo < 2 * span) return std::nullopt;
    const IndexExpr lowest = stride < 0 ? first - span : first;
    auto except = [&](const IndexExpr& start, int64_t end) {
      if (span > 0 && start.Range().Meets({end - span, end - 1}))
        exceptions.push_back({start, {end - span, end - 1}});
    };
    except(is_clamp ? lowest : context.Mod(lowest, atom->divisor), room.hi + 1);
    if (is_clamp) except(lowest, room.lo);
    const IndexExpr value =
        is_clamp ? *operand - lowest + context.Clamp(lowest, {room.lo, room.hi - span})
                 : context.FloorDiv(lowest, atom->divisor);
    result = result + (value - IndexExpr(atom)) * coefficient;
  }
  return result;
}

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
    if (llvm::Value* picked = LoadAlignedRun(offset)) return picked;
    const std::optional<StridedOffset> strided = AsStrided(offset);
    if (!strided) {
      if (llvm::Value* shuffled = LoadKnownLanes(offset)) return shuffled;
      return PlainIfPossible(
          offset, [&](const IndexExpr& plain) { return Splat(b_, Load(plain), width); },
          [&](llvm::Value* pointers) {
            return b_.CreateMaskedGather(Type(width), pointers, align_);
          });
    }
    const auto stride = strided->stride;
    if (stride == 1 && lanes > 1) PrefetchCompanions(strided->first, lanes);
    if (std::abs(stride) <= loops_.target().max_shuffled_stride) {
      const int span = static_cast<int>((lanes - 1) * std::abs(stride) + 1);
      const int first = stride < 0 ? span - 1 : 0;
      return PickLanes(LoadRun(strided->first - first, span), nullptr, lanes,
                       [&](int i) { return first + i * static_cast<int>(stride); });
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
      auto store = [&](const IndexExpr& plain) { return Store(plain, value), nullptr; };
      PlainIfPossible(offset, store, [&](llvm::Value* pointers) {
        return b_.CreateMaskedScatter(value, pointers, align_, FirstLanes(lanes)), nullptr;
      });
      return;
    }
    for (int done = 0; done < lanes;) {
      // LLVM would store a wider vector last register first, against the grain of the cache.
      const int most = strided->stride == 1 ? kCacheLineBytes / ByteWidth(array_.type) : 1;
      if (const int rest = lanes - done; rest < most && NeedsMask(rest)) {
        b_.CreateMaskedStore(SliceLanes(b_, value, done, RegisterLanes(rest)),
                             Pointer(strided->first + done), align_, FirstLanes(rest));
        return;
      }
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

  bool NeedsMask(int count) const {
    return loops_.target().has_masks && count != RegisterLanes(count) &&
           array_.type != ElementType::kC128 &&
           Product(array_.sizes) * ByteWidth(array_.type) >= kMinMaskedBytes;
  }

  // A shuffle whose lanes past `count` are arbitrary. To copy another lane into them would take an
  // instruction, and on AVX-512 LLVM 22 gets a permutation of 64-bit lanes wrong if it later finds
  // that only the first two are used.
  llvm::Value* PickLanes(llvm::Value* first, llvm::Value* second, int count,
                         absl::FunctionRef<int(int)> source) {
    llvm::Value* picked = Shuffle(b_, first, second, RegisterLanes(count),
                                  [&](int i) { return i < count ? source(i) : kNoLane; });
    return count == RegisterLanes(count) ? picked : b_.CreateFreeze(picked);
  }

  llvm::Constant* FirstLanes(int count) {
    std::vector<llvm::Constant*> mask(RegisterLanes(count), b_.getFalse());
    std::fill_n(mask.begin(), count, b_.getTrue());
    return llvm::ConstantVector::get(mask);
  }

  llvm::Value* PlainIfPossible(const IndexExpr& offset,
                               absl::FunctionRef<llvm::Value*(const IndexExpr&)> plain,
                               absl::FunctionRef<llvm::Value*(llvm::Value* pointers)> gather) {
    auto gather_at = [&](const IndexExpr& e) {
      return gather(b_.CreateGEP(scalar_, array_.base, loops_.Evaluate(e).value));
    };
    IndexContext& indices = loops_.indices();
    std::vector<Guard> exceptions;
    const std::optional<IndexExpr> usual =
        loops_.target().has_shuffles && !offset.MayWrap()
            ? Undisturbed(indices, offset, loops_.target().max_shuffled_stride, exceptions)
            : std::nullopt;
    if (!usual || std::abs(AsStrided(*usual)->stride) > loops_.target().max_shuffled_stride)
      return gather_at(offset);
    if (exceptions.empty()) return plain(*usual);
    llvm::Value* is_rare = b_.getFalse();
    for (const Guard& exception : exceptions)
      is_rare = b_.CreateOr(loops_.Holds({&exception, 1}).value, is_rare);
    return loops_.Usually(
        b_.CreateNot(is_rare), [&] { return plain(*usual); },
        [&] {
          // With lanes of this block's own, nothing that depends on them is hoisted out of it.
          const int lanes = offset.lanes();
          const Placed numbers = loops_.Here(loops_.Evaluate(indices.Lane(lanes)).value);
          return gather_at(
              indices.AtLane(offset, loops_.Bind(numbers, {0, lanes - 1}, lanes)).value());
        });
  }

  // On a GPU, lanes that are no plain vector come from the aligned run that they lie in. Strided
  // loads of its other elements then share it. Null if there is none, or on another target.
  llvm::Value* LoadAlignedRun(const IndexExpr& offset) {
    constexpr int64_t kMaxSpread = 8;
    const std::optional<StridedOffset> strided = AsStrided(offset);
    if ((strided && strided->stride == 1) ||
        !b_.GetInsertBlock()->getModule()->getTargetTriple().isNVPTX()) {
      return nullptr;
    }
    const auto run = FindAlignedRun(loops_.indices(), offset, Product(array_.sizes), kMaxSpread);
    if (!run) return nullptr;
    return PickLanes(LoadRun(run->start, run->length), nullptr, offset.lanes(),
                     [&](int i) { return static_cast<int>(run->places[i]); });
  }

  // Lanes at known distances from each other, as at the border of a padded row, come from a load
  // for each cluster of them. Null if the distances are not known, or the clusters are many.
  llvm::Value* LoadKnownLanes(const IndexExpr& offset) {
    const int lanes = offset.lanes();
    const int width = RegisterLanes(lanes);
    const std::optional<IndexExpr> first = loops_.indices().AtLane(offset, 0);
    if (!first) return nullptr;
    Dims distances;
    for (int i = 0; i < lanes; ++i) {
      const IndexExpr distance = *loops_.indices().AtLane(offset, i) - *first;
      if (!distance.is_constant()) return nullptr;
      distances.push_back(distance.constant());
    }
    Dims sorted = distances;
    std::ranges::sort(sorted);
    std::vector<IndexRange> clusters;
    for (int64_t distance : sorted) {
      if (clusters.empty() || distance >= clusters.back().lo + width)
        clusters.push_back({distance});
      clusters.back().hi = distance;
    }
    if (std::ssize(clusters) > std::max(lanes / 4, 2)) return nullptr;
    llvm::Value* result = nullptr;
    for (IndexRange cluster : clusters) {
      // A whole vector is one instruction.
      const IndexRange inside{-first->Range().lo, Product(array_.sizes) - 1 - first->Range().hi};
      const int64_t start = std::min(cluster.lo, inside.hi + 1 - width);
      const IndexRange whole{start, start + width - 1};
      if (loops_.target().has_shuffles && cluster.hi > cluster.lo && inside.Contains(whole) &&
          whole.Contains(cluster))
        cluster = whole;
      llvm::Value* run = SliceLanes(
          b_, LoadRun(*first + cluster.lo, static_cast<int>(cluster.hi - cluster.lo + 1)), 0,
          width);
      result = PickLanes(
          run, result == nullptr ? llvm::Constant::getNullValue(run->getType()) : result, lanes,
          [&](int i) {
            const int64_t distance = distances[i];
            return cluster.Contains({distance, distance}) ? static_cast<int>(distance - cluster.lo)
                                                          : width + i;
          });
    }
    return result;
  }

  // `count` neighbours, in the first lanes of a vector. The others may be poison.
  llvm::Value* LoadRun(const IndexExpr& first, int count) {
    if (NeedsMask(count)) {
      llvm::Type* type = Type(RegisterLanes(count));
      return b_.CreateMaskedLoad(type, Pointer(first), align_, FirstLanes(count),
                                 llvm::Constant::getNullValue(type));
    }
    const int head = LargestPiece(count);
    llvm::Value* front = b_.CreateAlignedLoad(Type(head), Pointer(first), AlignAt(first));
    if (head == count) return front;
    // The second load overlaps the first rather than pass the end.
    const int tail = RegisterLanes(count - head);
    llvm::Value* back = b_.CreateAlignedLoad(Type(tail), Pointer(first + (count - tail)), align_);
    back = Shuffle(b_, back, nullptr, head, [&](int i) { return i < tail ? i : kNoLane; });
    return Shuffle(b_, front, back, 2 * head, [&](int i) {
      return i < head ? i : i < count ? head + i - (count - tail) : kNoLane;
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
