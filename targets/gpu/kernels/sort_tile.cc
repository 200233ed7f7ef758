#include "targets/gpu/kernels/sort_tile.h"

namespace hlocc {

using lanes::Lanes;
using State = ThreadCode::State;

SortTile::SortTile(ThreadCode& code, const RecordFormat& format)
    : code_(code),
      format_(format),
      per_thread_(format.RecordsPerThread()),
      bits_(Log2(per_thread_)),
      size_(code.function().threads() * per_thread_) {
  for (ElementType type : format.fields())
    records_.push_back(code.function().Shared(type, {size_}));
}

// Runs `steps` on the thread's slots that differ in the bits from `low_bit` on. If `mirrored`, the
// upper half of them also has the bits below those inverted.
void SortTile::Round(Lanes low_bit, bool mirrored, Steps steps) {
  const Lanes below = (1 << low_bit) - 1;
  const Lanes within = code_.thread() & below;
  std::vector<Lanes> places = {Swizzle(((code_.thread() ^ within) << bits_) | within, bits_)};
  for (int bit = 0; bit < bits_; ++bit) {
    Lanes difference = (1 << bit) << low_bit;
    if (mirrored && bit == bits_ - 1) difference = difference | below;
    difference = Swizzle(difference, bits_);
    for (int i = 0; i < 1 << bit; ++i) places.push_back(places[i] ^ difference);
  }
  State held;
  for (Lanes place : places) llvm::append_range(held, LoadRecord(code_, records_, place));
  steps(held);
  const size_t fields = records_.size();
  for (size_t i = 0; i < places.size(); ++i) {
    StoreRecord(code_, records_, places[i], std::span(held).subspan(i * fields, fields));
  }
}

// Orders the held records whose numbers differ in just the bits of `difference`.
void SortTile::Step(State& held, int64_t difference) {
  const size_t fields = records_.size();
  auto record = [&](int64_t i) { return std::span(held).subspan(i * fields, fields); };
  for (int64_t i = 0; i < per_thread_; ++i) {
    if (i < (i ^ difference)) format_.Order(code_, record(i), record(i ^ difference));
  }
}

// Comparing one sorted half of a run with the mirror image of the other leaves two bitonic halves,
// with the lesser records in the first.
void SortTile::MergeHeld(State& held, int64_t run) {
  Step(held, run - 1);
  for (int64_t distance = run / 4; distance > 0; distance /= 2) Step(held, distance);
}

// Sorts the bitonic runs of 2^bits records in the first `slots`.
void SortTile::Merge(Lanes bits, Lanes slots) {
  code_.For(0, bits, bits_, [&](Lanes done) {
    const Lanes left = bits - done;
    code_.If(code_.thread() * per_thread_ < slots, [&] {
      Round(AtLeast(left - bits_, 0), /*mirrored=*/false, [&](State& held) {
        for (int bit = bits_ - 1; bit > 0; --bit) {
          code_.If(left > bit, held, [&] { Step(held, 1 << bit); });
        }
        Step(held, 1);
      });
    });
    code_.Barrier();
  });
}

void SortTile::SortRuns(int64_t run) {
  if (run == 1) return;
  Round(code_.Int(0), /*mirrored=*/false, [&](State& held) {
    for (int64_t part = 2; part <= std::min(run, per_thread_); part *= 2) MergeHeld(held, part);
  });
  code_.Barrier();
  code_.For(1, Log2(run) - bits_ + 1, 1, [&](Lanes low_bit) {
    Round(low_bit, /*mirrored=*/true, [&](State& held) { MergeHeld(held, per_thread_); });
    code_.Barrier();
    Merge(low_bit, code_.Int(size_));
  });
}

// Each halving keeps only the lesser half of two runs, so the work after the runs are sorted is
// less than that of one merge of them all.
void SortTile::SelectLeast(int64_t run) {
  SortRuns(run);
  code_.For(1, Log2(size_ / run) + 1, 1, [&](Lanes halvings) {
    const Lanes kept = size_ >> halvings;
    code_.For(code_.thread(), kept, code_.function().threads(), [&](Lanes slot) {
      Record lesser = Get(slot);
      Record greater = Get(kept + (slot ^ (run - 1)));
      format_.Order(code_, lesser, greater);
      Set(slot, lesser);
    });
    code_.Barrier();
    Merge(code_.Int(Log2(run)), kept);
  });
}

}  // namespace hlocc
