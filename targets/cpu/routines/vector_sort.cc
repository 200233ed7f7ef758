// Stable sorts that compare whole vectors of keys, and never branch on one.
//
// An item is an element of a lone operand, or a record (kernels/sort_call.cc). Its key is a signed
// integer, which only the program can work out. So the program supplies the two loops that need
// keys, and those also use whatever the processor has to move chosen lanes together.
#include "targets/cpu/routines/routine.h"

namespace hlocc::routines {
namespace {

// Writes a copy of the items, and their keys. It may fill the last vector of each.
template <typename T, typename K>
using KeysFunction = void (*)(const T* items, int64_t count, T* copies, K* keys);

// Moves the items whose keys are above the pivot to `above`, and counts them, and moves the others
// to `rest`. Both keep their order, and either may be `items`. It writes nothing past `count` items
// of `above`, but may fill a vector past those of `rest`.
template <typename T>
using SplitFunction = int64_t (*)(const T* items, int64_t count, int64_t pivot, T* above, T* rest);

// An item's place is the number of smaller keys, and of equal ones before it. That is a square of
// comparisons, but they fill every lane and none waits for another. `sorted` may overlap `items`.
template <typename T, typename K, int kBytes>
[[gnu::noinline]] void RankSort(const T* items, T* sorted, int64_t count,
                                RankRoom<T, K>* __restrict room, KeysFunction<T, K> keys_of) {
  constexpr int kLanes = kBytes / sizeof(K);
  constexpr int kTogether = kBytes == 64 ? 2 : 4;
  static_assert(kMaxRanked % (kTogether * kLanes) == 0);
  using V = VectorOf<K, kLanes>;
  __builtin_assume(count > 0);
  Clear(room->ties, kMaxRanked);
  keys_of(items, count, room->items, room->keys);
  for (int64_t i = 0; i < count; i += kTogether * kLanes) {
    V keys[kTogether], ranks[kTogether] = {};
#pragma unroll
    for (int k = 0; k < kTogether; ++k) keys[k] = Load<V>(room->keys + i + k * kLanes);
    for (int64_t j = 0; j < count; ++j) {
#pragma unroll
      for (int k = 0; k < kTogether; ++k) ranks[k] -= keys[k] > room->keys[j];
    }
#pragma unroll
    for (int k = 0; k < kTogether; ++k) Store(room->ranks + i + k * kLanes, ranks[k]);
  }
  for (int64_t i = 0; i < count; ++i) {
    const int64_t rank = room->ranks[i];
    sorted[rank + room->ties[rank]++] = room->items[i];
  }
}

// The median of three keys from all over the items, or for more items, of three such medians.
template <typename T, typename K>
HLOCC_INLINE K SamplePivot(const T* items, int64_t count, RankRoom<T, K>* room,
                           KeysFunction<T, K> keys_of) {
  const bool is_long = count >= 512;
  int64_t samples = is_long ? 9 : 3;
  const uint64_t step = (is_long ? 7 : 21) * static_cast<uint64_t>(count) / 64;
  items += step / 2;
  for (int64_t i = 0; i < samples; ++i, items += step) room->items[i] = *items;
  keys_of(room->items, samples, room->items, room->keys);
  // Each median joins the end of the queue.
  K median;
  const K* three = room->keys;
  do {
    median = Max(Min(three[0], three[1]), Min(Max(three[0], three[1]), three[2]));
    room->keys[samples++] = median;
  } while ((three += 3) + 1 < room->keys + samples);
  return median;
}

// A quicksort that is stable, because a split keeps the order of both sides. The lower side joins a
// stack of items in `waiting`. The upper one moves to the start of `sorted` and is split again,
// until it has at most `few` items or only one key. Then it takes its final place, so `sorted`
// fills from its end. `items` may be `sorted`, and `waiting` has room for all and a vector more.
template <typename T, typename K, int kBytes>
HLOCC_INLINE void QuickSort(const T* items, T* sorted, int64_t count, RankRoom<T, K>* room,
                            KeysFunction<T, K> keys_of, SplitFunction<T> split, int64_t few,
                            T* waiting, RowPart* parts) {
  constexpr int64_t kMost = ~uint64_t{0} >> (65 - 8 * sizeof(K));
  T* placed = sorted + count;
  RowPart part = {count, -kMost - 1, kMost, 0};
  while (true) {
    while (part.count > few && part.least < part.most) {
      const int64_t pivot =
          part.splits++ < kMaxSampledSplits
              ? Min<int64_t>(SamplePivot(items, part.count, room, keys_of), part.most - 1)
              : (part.least & part.most) + ((part.least ^ part.most) >> 1);
      const int64_t above = split(items, part.count, pivot, sorted, waiting);
      *parts++ = {part.count - above, part.least, pivot, part.splits};
      waiting += part.count - above;
      items = sorted;
      part.count = above;
      part.least = pivot + 1;
    }
    placed -= part.count;
    if (part.count > few) {
      __builtin_memmove(placed, items, part.count * sizeof(T));
    } else if (part.count > 0) {
      RankSort<T, K, kBytes>(items, placed, part.count, room, keys_of);
    }
    if (placed == sorted) return;
    part = *--parts;
    items = waiting -= part.count;
  }
}

}  // namespace

#define HLOCC_VECTOR_SORTS(name, T, K, bytes)                                                 \
  HLOCC_ROUTINE(void, rank_sort_##name##_v##bytes)                                            \
  (const T* items, T* sorted, int64_t count, RankRoom<T, K>* room, KeysFunction<T, K> keys) { \
    RankSort<T, K, bytes>(items, sorted, count, room, keys);                                  \
  }                                                                                           \
  HLOCC_ROUTINE(void, quick_sort_##name##_v##bytes)                                           \
  (const T* items, T* sorted, int64_t count, RankRoom<T, K>* room, KeysFunction<T, K> keys,   \
   SplitFunction<T> split, int64_t few, T* waiting, RowPart* parts) {                         \
    QuickSort<T, K, bytes>(items, sorted, count, room, keys, split, few, waiting, parts);     \
  }
HLOCC_FOR_WIDTHS(HLOCC_VECTOR_SORTS, records, uint64_t, int32_t)
HLOCC_FOR_WIDTHS(HLOCC_VECTOR_SORTS, values_32, uint32_t, int32_t)
HLOCC_FOR_WIDTHS(HLOCC_VECTOR_SORTS, values_64, uint64_t, int64_t)

}  // namespace hlocc::routines
