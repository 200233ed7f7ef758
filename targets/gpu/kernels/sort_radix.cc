#include "targets/gpu/kernels/sort_radix.h"

#include <llvm/IR/IntrinsicsNVPTX.h>

#include "targets/gpu/kernels/sort_records.h"
#include "targets/gpu/planning/radix_plan.h"

namespace hlocc {
namespace {

using lanes::Lanes;
using State = ThreadCode::State;

constexpr int64_t kThreads = kDigitValues;
constexpr int64_t kWarps = kThreads / kWarpSize;
constexpr int64_t kCountsInFlight = 8;  // For each lane that sums them.
constexpr ElementType kCount = ElementType::kS32;

// Counts and positions in a row have 32 bits, whatever the offsets in arrays have.
Lanes Narrow(Lanes x) { return Resize(x, 32); }
Lanes LaneOf(ThreadCode& code) { return Narrow(Remainder(code.thread(), kWarpSize)); }

// The rest of an array. Constant offsets from it cost no instruction.
ArrayRef From(ArrayRef array, Lanes offset) {
  llvm::IRBuilder<>& b = offset.b();
  array.base = b.CreateGEP(StorageType(b.getContext(), array.type), array.base, offset.value());
  return array;
}

// Zeros unless `is_valid`.
Record LoadIf(ThreadCode& code, Lanes is_valid, const RecordArrays& arrays, Lanes offset) {
  Record record;
  for (const ArrayRef& array : arrays) {
    llvm::Type* type = StorageType(offset.b().getContext(), array.type);
    record.push_back(code.Of(llvm::Constant::getNullValue(type)));
  }
  code.If(is_valid, record, [&] { record = LoadRecord(code, arrays, offset); });
  return record;
}

// The sum of `x` over the lanes up to this one.
Lanes WarpTotal(ThreadCode& code, Lanes x) {
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const Lanes below = code.Of(code.function().ShuffleUp(x.value(), distance));
    x = x + Select(LaneOf(code) >= distance, below, 0);
  }
  return x;
}

// The sum of `x` over the threads before this one. Has a barrier.
Lanes SumOfEarlierThreads(ThreadCode& code, const ArrayRef& warp_sums, Lanes x) {
  const Lanes warp = Quotient(code.thread(), kWarpSize);
  const Lanes total = WarpTotal(code, x);
  code.If(Equal(LaneOf(code), kWarpSize - 1), [&] { code.Store(warp_sums, warp, total); });
  code.Barrier();
  Lanes sum = total - x;
  for (int64_t other = 0; other + 1 < kWarps; ++other)
    sum = sum + Select(warp > other, code.Load(warp_sums, code.Int(other)), 0);
  return sum;
}

// A bit for each lane of the warp that has the same digit. The instruction `match.any` would take
// a step for each distinct value, and this takes one for each bit.
Lanes LanesAlike(ThreadCode& code, Lanes digit, int bits) {
  std::string text = "{\n.reg .pred p;\n.reg .b32 votes;\nmov.b32 $0, -1;\n";
  for (int bit = 0; bit < bits; ++bit) {
    text += Format(
        "and.b32 votes, $1, {};\nsetp.ne.b32 p, votes, 0;\nvote.sync.ballot.b32 votes, p, -1;\n"
        "@!p not.b32 votes, votes;\nand.b32 $0, $0, votes;\n",
        1 << bit);
  }
  return code.Of(code.function().Ptx(digit.type(), text + "}", "=&r,r", {digit.value()}));
}

// One row of each operand.
struct Row {
  RecordArrays arrays;
  Lanes stride;

  Row From(Lanes position) const {
    Row rest = *this;
    for (ArrayRef& array : rest.arrays) array = hlocc::From(array, position * stride);
    return rest;
  }
};

// A function whose blocks each take a tile, in any pass over one key. The launch says which.
class TileFunction {
 protected:
  TileFunction(GpuJob& job, std::string_view role, const RecordFormat& format,
               const RadixStages& stages, const RecordLayout::PackedKey& key, int first_pass)
      : format_(format),
        stages_(stages),
        key_(key),
        f_(job, role, format.rows() * stages.tiles, kThreads, /*scalars=*/1),
        code_(f_),
        place_(Narrow(code_.AsInt(f_.Scalar(0, {0, DigitsIn(key)})))),
        pass_(place_ + first_pass),
        row_(Quotient(code_.block(), stages.tiles)),
        tile_(Remainder(code_.block(), stages.tiles)),
        source_(RowAfter(pass_)) {}

  // Where the block's row is after so many passes.
  Row RowAfter(Lanes passes) {
    auto in_place = [&](const RecordArrays& arrays) {
      const Row whole = {arrays, code_.Int(1)};
      return Row{whole.From(format_.RowStart(row_, format_.length())).arrays,
                 code_.Int(format_.stride())};
    };
    Row row = in_place(f_.outputs());
    auto unless = [&](Lanes condition, const Row& other) {
      for (auto [array, instead] : llvm::zip(row.arrays, other.arrays))
        array.base = f_.ir().CreateSelect(condition.value(), instead.base, array.base);
      if (format_.stride() > 1) row.stride = Select(condition, other.stride, row.stride);
    };
    const Lanes left = stages_.passes - passes;
    for (int copy : {0, 1}) {
      Row kept = {{}, code_.Int(1)};
      for (const ScratchArray& array : stages_.copies[copy])
        kept.arrays.push_back(f_.Workspace(array));
      if (kept.arrays.empty()) continue;
      unless(Equal(left & 1, copy) & (left > 0), kept.From(row_ * format_.length()));
    }
    unless(Equal(passes, 0), in_place(f_.inputs()));
    return row;
  }

  // The place of the thread's own digit in `counts`.
  Lanes OwnCount() { return (row_ * kDigitValues + code_.thread()) * stages_.tiles + tile_; }

  Lanes DigitOf(const Record& elements) {
    const Lanes key = RecordFormat::KeyOf(code_, key_, [&](int64_t operand) {
      const ElementType type = f_.inputs()[operand].type;
      return code_.Of(code_.arithmetic().FromStorage(elements[operand].value(), type));
    });
    const Lanes shift = Resize(place_ * DigitBits(key_), key.bits());
    return Narrow(ShiftRightLogical(key, shift)) & LargestDigit();
  }
  int64_t LargestDigit() const { return (1 << DigitBits(key_)) - 1; }

  // Whether the row has an element at `position + ahead` from the tile's start.
  Lanes IsInRow(Lanes position, int64_t ahead) {
    if (format_.length() % stages_.tile == 0) return code_.Of(f_.ir().getTrue());
    return Narrow(format_.length() - tile_ * stages_.tile - position) > ahead;
  }

  struct Item {
    Lanes is_valid;
    Record elements;
  };
  // A warp has a stretch of the tile, and its lanes take the elements of that in turn.
  std::vector<Item> LoadItems() {
    const int64_t stretch = kWarpSize * stages_.per_thread;
    const Lanes first =
        Quotient(code_.thread(), kWarpSize) * stretch + Remainder(code_.thread(), kWarpSize);
    const Row own = source_.From(tile_ * stages_.tile + first);
    std::vector<Item> items;
    for (int64_t i = 0; i < stretch; i += kWarpSize) {
      const Lanes is_valid = IsInRow(first, i);
      items.push_back({is_valid, LoadIf(code_, is_valid, own.arrays, own.stride * i)});
    }
    return items;
  }

  const RecordFormat& format_;
  const RadixStages& stages_;
  const RecordLayout::PackedKey& key_;
  GpuFunction f_;
  ThreadCode code_;
  const Lanes place_;  // Of the digit in the key.
  const Lanes pass_;
  const Lanes row_;
  const Lanes tile_;
  const Row source_;
};

class CountFunction : TileFunction {
 public:
  CountFunction(GpuJob& job, const RecordFormat& format, const RadixStages& stages,
                const RecordLayout::PackedKey& key, int first_pass)
      : TileFunction(job, "count", format, stages, key, first_pass) {}

  void Emit() {
    llvm::IRBuilder<>& b = f_.ir();
    const ArrayRef counts = f_.Workspace(stages_.counts);
    const ArrayRef bins = f_.Shared(kCount, {kDigitValues});
    const std::vector<Item> items = LoadItems();
    code_.Store(bins, code_.thread(), Narrow(code_.Int(0)));
    code_.Barrier();
    for (const Item& item : items) {
      const ArrayRef bin = From(bins, DigitOf(item.elements));
      code_.If(item.is_valid, [&] {
        b.CreateAtomicRMW(llvm::AtomicRMWInst::Add, bin.base, b.getInt32(1), {},
                          llvm::AtomicOrdering::Monotonic,
                          b.getContext().getOrInsertSyncScopeID("block"));
      });
    }
    code_.Barrier();
    code_.Store(counts, OwnCount(), code_.Load(bins, code_.thread()));
    f_.Finish({0});
  }
};

// A warp takes a line of counts. If lines are long, the warps of a block each take a part of one.
void EmitSumFunction(GpuJob& job, const RecordFormat& format, const RadixStages& stages) {
  const int64_t parts = stages.tiles > kCountsInFlight * kWarpSize ? kWarps : 1;
  const int64_t part_length = RoundUp(CeilDiv(stages.tiles, parts), kWarpSize);
  const int64_t batch = std::min(kCountsInFlight * kWarpSize, part_length);
  GpuFunction f(job, "sum", format.rows() * kDigitValues * parts / kWarps, kThreads);
  ThreadCode code(f);
  const Lanes warp = code.block() * kWarps + Quotient(code.thread(), kWarpSize);
  const Lanes line = Quotient(warp, parts);
  const Lanes begin = Remainder(warp, parts) * part_length;
  const Lanes end = AtMost(begin + part_length, stages.tiles);
  const ArrayRef counts = From(f.Workspace(stages.counts), line * stages.tiles);
  const ArrayRef totals = f.Workspace(stages.totals);

  State sum = {Narrow(code.Int(0))};
  auto for_each_count = [&](absl::FunctionRef<void(Lanes at, Lanes count)> body) {
    code.For(begin, end, batch, sum, [&](Lanes start) {
      std::vector<std::pair<Lanes, Lanes>> loaded;
      for (int64_t i = 0; i < batch; i += kWarpSize) {
        const Lanes at = start + code.AsInt(LaneOf(code)) + i;
        loaded.emplace_back(at, LoadIf(code, at < end, {counts}, at)[0]);
      }
      for (const auto& [at, count] : loaded) body(at, count);
    });
  };
  auto of_lane = [&](Lanes x, int64_t lane) {
    return code.Of(f.ShuffleFrom(x.value(), f.ir().getInt32(lane)));
  };
  if (parts > 1) {
    for_each_count([&](Lanes, Lanes count) { sum[0] = sum[0] + count; });
    sum[0] = of_lane(SumOfEarlierThreads(code, f.Shared(kCount, {kWarps}), sum[0]), 0);
  }
  for_each_count([&](Lanes at, Lanes count) {
    const Lanes total = WarpTotal(code, count);
    code.If(at < end, [&] { code.Store(counts, at, sum[0] + total - count); });
    sum[0] = sum[0] + of_lane(total, kWarpSize - 1);
  });
  const int64_t team = parts * kWarpSize;
  code.If(Equal(Remainder(code.thread(), team), team - 1),
          [&] { code.Store(totals, line, sum[0]); });
  f.Finish();
}

// An element's slot in the ordered tile is the number of those with a lesser digit, plus those with
// the same in earlier warps, plus its rank among those in its own warp.
class MoveFunction : TileFunction {
 public:
  MoveFunction(GpuJob& job, const RecordFormat& format, const RadixStages& stages,
               const RecordLayout::PackedKey& key, int first_pass)
      : TileFunction(job, "move", format, stages, key, first_pass),
        target_(RowAfter(pass_ + 1)),
        bins_(f_.Shared(kCount, {kWarps, kDigitValues})),
        own_bins_(From(bins_, Quotient(code_.thread(), kWarpSize) * kDigitValues)),
        distances_(f_.Shared(kCount, {kDigitValues})),
        warp_sums_(f_.Shared(kCount, {kWarps})) {
    for (const ArrayRef& operand : f_.inputs())
      ordered_.push_back(f_.Shared(operand.type, {stages.tile}));
  }

  void Emit() {
    const Lanes before = code_.Load(f_.Workspace(stages_.counts), OwnCount());
    const Lanes total =
        code_.Load(f_.Workspace(stages_.totals), row_ * kDigitValues + code_.thread());
    const std::vector<Item> items = LoadItems();
    const Lanes destination = SumOfEarlierThreads(code_, warp_sums_, total) + before;
    const std::vector<Ranked> ranked = RankInWarp(items);
    code_.Barrier();
    PlaceDigit(destination);
    code_.Barrier();
    State slots;
    for (const auto& [bin, rank] : ranked) slots.push_back(code_.Load(bin, code_.Int(0)) + rank);
    for (auto [item, slot] : llvm::zip(items, slots))
      StoreRecord(code_, ordered_, slot, item.elements);
    code_.Barrier();
    WriteTile();
    f_.Finish({0});
  }

 private:
  struct Ranked {
    ArrayRef bin;
    Lanes rank;
  };

  // Leaves the warp's counts in its bins. Padding has the largest digit, and so stays at the end.
  std::vector<Ranked> RankInWarp(const std::vector<Item>& items) {
    const Lanes lane = LaneOf(code_);
    const Lanes zero = Narrow(code_.Int(0));
    const ArrayRef to_clear = From(own_bins_, lane);
    for (int64_t i = 0; i < kDigitValues; i += kWarpSize) code_.Store(to_clear, code_.Int(i), zero);
    const Lanes earlier = (1 << lane) - 1;
    const Lanes later = -2 << lane;
    std::vector<Ranked> ranked;
    for (const Item& item : items) {
      const Lanes digit = Select(item.is_valid, DigitOf(item.elements), LargestDigit());
      const Lanes alike = LanesAlike(code_, digit, DigitBits(key_));
      const ArrayRef bin = From(own_bins_, digit);
      EmitWarpBarrier(code_.function().ir());
      const Lanes rank =
          code_.Load(bin, zero) + lanes::Intrinsic(llvm::Intrinsic::ctpop, {alike & earlier});
      EmitWarpBarrier(code_.function().ir());
      code_.If(Equal(alike & later, 0), [&] { code_.Store(bin, zero, rank + 1); });
      ranked.push_back({bin, rank});
    }
    return ranked;
  }

  // Each thread turns its digit's counts into each warp's first slot, and notes how far the digit's
  // elements go from their slots, if the first goes to `destination`.
  void PlaceDigit(Lanes destination) {
    const ArrayRef column = From(bins_, code_.thread());
    State sums = {Narrow(code_.Int(0))};
    for (int64_t warp = 0; warp < kWarps; ++warp)
      sums.push_back(sums.back() + code_.Load(column, code_.Int(warp * kDigitValues)));
    const Lanes first = SumOfEarlierThreads(code_, warp_sums_, sums.back());
    for (int64_t warp = 0; warp < kWarps; ++warp)
      code_.Store(column, code_.Int(warp * kDigitValues), first + sums[warp]);
    code_.Store(distances_, code_.thread(), destination - first);
  }

  void WriteTile() {
    const Lanes thread = Narrow(code_.thread());
    const Row own = Row{ordered_, code_.Int(1)}.From(code_.thread());
    std::vector<std::pair<Record, Lanes>> moves;
    for (int64_t i = 0; i < stages_.tile; i += kThreads) {
      const Record elements = LoadRecord(code_, own.arrays, code_.Int(i));
      moves.emplace_back(elements, code_.Load(distances_, DigitOf(elements)) + thread + i);
    }
    for (int64_t i = 0; i < stages_.per_thread; ++i) {
      const auto& [elements, position] = moves[i];
      code_.If(IsInRow(code_.thread(), i * kThreads), [&] {
        StoreRecord(code_, target_.arrays, code_.AsInt(position) * target_.stride, elements);
      });
    }
  }

  const Row target_;
  const ArrayRef bins_;
  const ArrayRef own_bins_;
  const ArrayRef distances_;
  const ArrayRef warp_sums_;
  RecordArrays ordered_;
};

}  // namespace

void EmitRadixSort(GpuJob& job) {
  const RecordFormat format(job.kernel.instruction());
  const RadixStages stages(format);
  auto take_launch = [&] {
    Launch launch = std::move(job.launches.back());
    job.launches.pop_back();
    return launch;
  };
  EmitSumFunction(job, format, stages);
  const Launch sum = take_launch();
  int first_pass = 0;
  for (const RecordLayout::PackedKey& key : format.keys()) {
    CountFunction(job, format, stages, key, first_pass).Emit();
    Launch count = take_launch();
    MoveFunction(job, format, stages, key, first_pass).Emit();
    Launch move = take_launch();
    for (int32_t place = 0; place < DigitsIn(key); ++place, ++first_pass) {
      count.scalars = move.scalars = {place};
      job.launches.insert(job.launches.end(), {count, sum, move});
    }
  }
}

}  // namespace hlocc
