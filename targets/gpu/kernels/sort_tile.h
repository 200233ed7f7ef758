// A tile of records in shared memory, and the bitonic network with which a block sorts it.
//
// A step of the network orders the pairs of slots whose numbers differ in one bit. A thread takes
// the 16 slots, say, that differ in four neighbouring bits into its registers, and so does four
// steps for one trip through shared memory. Which bits they are is a variable, so the code is a
// loop of the same size for any tile. A network only exchanges, and so gives a permutation whatever
// the comparator says.
#pragma once

#include "targets/gpu/kernels/sort_records.h"

namespace hlocc {

// How many records a thread holds, and the most that a tile does. Both are powers of two.
class SortTile {
 public:
  using Lanes = lanes::Lanes;

  // The tile has RecordsPerThread slots for each thread of the block.
  SortTile(ThreadCode& code, const RecordFormat& format);

  int64_t size() const { return size_; }
  Record Get(Lanes slot) { return LoadRecord(code_, records_, Swizzle(slot, bits_)); }
  void Set(Lanes slot, const Record& record) {
    StoreRecord(code_, records_, Swizzle(slot, bits_), record);
  }

  // These must follow a barrier, and end with one. `run` is a power of two.
  // Sorts each run of that many slots.
  void SortRuns(int64_t run);
  // Sorts a tile that rises and then falls.
  void SortBitonic() { Merge(code_.Int(Log2(size_)), code_.Int(size_)); }
  // Sorts the `run` least records into the first slots, and spoils the others.
  void SelectLeast(int64_t run);

 private:
  using Steps = absl::FunctionRef<void(ThreadCode::State& held)>;

  void Round(Lanes low_bit, bool mirrored, Steps steps);
  void Step(ThreadCode::State& held, int64_t difference);
  void MergeHeld(ThreadCode::State& held, int64_t run);
  void Merge(Lanes bits, Lanes slots);

  ThreadCode& code_;
  const RecordFormat& format_;
  int64_t per_thread_;
  int bits_;  // Its logarithm.
  int64_t size_;
  RecordArrays records_;
};

}  // namespace hlocc
