// Emits sort and topk, as launches in which each block sorts one tile of records (sort_tile.h).
//
// A tile holds several short rows, or a piece of a long one. The sorted pieces of a long row are
// then merged in pairs, a launch for each doubling. There a block first finds the parts of the two
// runs that make up its tile of the result (the merge path), and so reads and writes each record
// once. A topk instead keeps the best k of each piece, and starts again with those as the row.
// Where there would be many merges, a sort by keys goes by radix instead (sort_radix.h).
#include <llvm/IR/IntrinsicsNVPTX.h>

#include "targets/gpu/kernels/emitters.h"
#include "targets/gpu/kernels/sort_radix.h"
#include "targets/gpu/kernels/sort_tile.h"
#include "targets/gpu/planning/radix_plan.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

using lanes::Lanes;
using State = ThreadCode::State;

constexpr int64_t kLoadsInFlight = gpu_tuning::kSortLoadsInFlight;

RecordArrays ArraysOf(GpuFunction& f, const RecordRows& rows) {
  RecordArrays arrays;
  for (const ScratchArray& field : rows.fields) arrays.push_back(f.Workspace(field));
  return arrays;
}

// A slot of a tile, and the place in a row that it stands for, if it is `valid`.
struct Place {
  Lanes slot;
  Lanes row;
  Lanes position;
  Lanes valid;
};
using Locator = absl::FunctionRef<Place(Lanes item)>;

// A point on the path of a merge: how many records it has taken from each run.
struct Taken {
  Lanes first;
  Lanes second;
};

// Two neighbouring runs in global memory.
class RunPair {
 public:
  RunPair(ThreadCode& code, const RecordFormat& format, const RecordArrays& records, Lanes start,
          Lanes run, Lanes total)
      : code_(code), format_(format), records_(records), start_(start), run_(run), total_(total) {}

  Record First(Lanes i) { return LoadRecord(code_, records_, start_ + i); }
  Record Second(Lanes i) { return First(run_ + i); }

  // The point at which the tile that starts at `offset` begins, or ends. A whole warp finds it.
  Lanes FirstAtBorder(Lanes offset, int64_t tile, Lanes at_end) {
    const Lanes zero = code_.Int(0);
    const Lanes first = AtMost(run_, total_);
    if (format_.has_keys()) {
      const Lanes count = AtMost(offset + Select(at_end, code_.Int(tile), 0), total_);
      return Search({zero, zero}, {first, total_ - first}, count);
    }
    // Under an inconsistent order, independent searches could cross, and lose records. Halving the
    // path again and again, each time between the points already fixed, keeps them in order.
    State s = {zero, zero, first, total_ - first, run_};
    code_.While(
        s, [&] { return s[4] >= tile; },
        [&] {
          const Lanes half = s[4];
          const Lanes middle = AtMost((offset & -half) | half, total_);
          const Lanes point = Search({s[0], s[1]}, {s[2], s[3]}, middle);
          const Lanes is_low = Equal(offset & half, 0);
          s = {Select(is_low, s[0], point), Select(is_low, s[1], middle - point),
               Select(is_low, point, s[2]), Select(is_low, middle - point, s[3]), half >> 1};
        });
    return Select(at_end, s[2], s[0]);
  }

 private:
  // How many of the merge's first `count` records come from the first run, given a point before and
  // a point after. Each lane tries one answer, so a step narrows the range 32 times.
  Lanes Search(Taken from, Taken to, Lanes count) {
    llvm::IRBuilder<>& b = count.b();
    const Lanes lane = Remainder(code_.thread(), kWarpSize);
    State range = {AtLeast(count - to.second, from.first), AtMost(count - from.second, to.first)};
    code_.While(
        range, [&] { return range[0] < range[1]; },
        [&] {
          const Lanes low = range[0];
          const Lanes high = range[1];
          const Lanes step = Quotient(high - low + (kWarpSize - 1), kWarpSize);
          const Lanes probe = low + lane * step;
          const Lanes i = AtMost(probe, high - 1);
          const Record first = First(i);
          const Lanes is_taken = format_.Before(code_, first, Second(count - 1 - i));
          llvm::Value* votes =
              b.CreateIntrinsic(llvm::Intrinsic::nvvm_vote_ballot_sync,
                                {b.getInt32(~0U), (is_taken & (probe < high)).value()});
          const Lanes taken =
              code_.AsInt(lanes::Intrinsic(llvm::Intrinsic::ctpop, {code_.Of(votes)}));
          const Lanes limit = low + taken * step;
          range = {AtLeast(limit - step + 1, low), AtMost(limit, high)};
        });
    return range[0];
  }

  ThreadCode& code_;
  const RecordFormat& format_;
  const RecordArrays& records_;
  Lanes start_;
  Lanes run_;
  Lanes total_;  // The records in both.
};

class SortEmitter {
 public:
  explicit SortEmitter(GpuJob& job)
      : job_(job),
        format_(job.kernel.instruction()),
        wanted_(format_.wanted()),
        per_thread_(format_.RecordsPerThread()),
        max_tile_(format_.MaxTileSize()) {}

  void Emit() {
    const SortStages stages(format_);
    const std::vector<RecordRows>& selections = stages.selections;
    for (size_t i = 1; i < selections.size(); ++i) SortPieces(selections[i - 1], selections[i]);
    if (!stages.runs) return SortPieces(selections.back(), {wanted_});
    SortPieces(selections.back(), *stages.runs, /*whole=*/true);
    MergeRuns(*stages.runs);
  }

 private:
  // Cuts the rows into pieces that fit a tile, and writes the start of each, or the whole, sorted.
  void SortPieces(const RecordRows& source, const RecordRows& target, bool whole = false) {
    const int64_t piece = std::min(PowerOfTwoAbove(source.length), max_tile_);
    const int64_t kept = whole ? piece : wanted_;
    const int64_t pieces_in_row = CeilDiv(source.length, piece);
    const int64_t pieces = format_.rows() * pieces_in_row;
    const int64_t threads = std::max(piece / per_thread_, kWarpSize);
    const int64_t per_block = threads * per_thread_ / piece;
    GpuFunction f(job_, "tiles", CeilDiv(pieces, per_block), threads);
    ThreadCode code(f);
    const RecordArrays from = ArraysOf(f, source);
    const RecordArrays to = ArraysOf(f, target);
    SortTile tile(code, format_);

    // Item i of the first `count` of each piece. Neighbouring items are neighbours in the operands.
    auto locate = [&](Lanes item, int64_t count, int64_t length) {
      const bool across = format_.stride() > 1;
      const Lanes which = per_block == 1 ? code.Int(0)
                          : across       ? Remainder(item, per_block)
                                         : Quotient(item, count);
      const Lanes i = across ? Quotient(item, per_block) : item - which * count;
      const Lanes number = code.block() * per_block + which;
      const Lanes position = Remainder(number, pieces_in_row) * count + i;
      return Place{which * piece + i, Quotient(AtMost(number, pieces - 1), pieces_in_row),
                   AtMost(position, length - 1), (number < pieces) & (position < length)};
    };
    Fill(code, tile, [&](Lanes item) {
      const Place place = locate(item, piece, source.length);
      const Record record =
          from.empty()
              ? format_.Make(code, format_.RowStart(place.row, source.length), place.position)
              : LoadRecord(code, from, place.row * source.length + place.position);
      return std::pair(place.slot, format_.PadUnless(place.valid, record));
    });
    if (per_block == 1 && 2 * kept <= piece) {
      tile.SelectLeast(PowerOfTwoAbove(kept));
    } else {
      tile.SortRuns(piece);
    }
    auto destination = [&](Lanes item) { return locate(item, kept, target.length); };
    if (to.empty()) {
      WriteResults(code, tile, per_block * kept, destination);
    } else {
      WriteRecords(code, tile, per_block * kept, destination, to, code.Int(0), target.length);
    }
    f.Finish();
  }

  // `runs` has two copies of the rows, which the launches read and write by turns.
  void MergeRuns(const RecordRows& runs) {
    const int64_t length = runs.length;
    const int64_t tiles = CeilDiv(length, max_tile_);
    const int launches = Log2(PowerOfTwoAbove(tiles));
    const int64_t copy = format_.rows() * length;
    GpuFunction f(job_, "merge", format_.rows() * tiles, max_tile_ / per_thread_, /*scalars=*/1);
    ThreadCode code(f);
    const RecordArrays records = ArraysOf(f, runs);
    const Lanes launch = code.AsInt(f.Scalar(0, {0, launches - 1}));
    SortTile tile(code, format_);
    const ArrayRef borders = f.Shared(ElementType::kS64, {2});

    const Lanes row = Quotient(code.block(), tiles);
    const Lanes start = Remainder(code.block(), tiles) * max_tile_;
    const Lanes run = max_tile_ << launch;
    const Lanes offset = start & (run * 2 - 1);  // In the pair of runs.
    const Lanes source = (launch & 1) * copy;
    RunPair pair(code, format_, records, source + row * length + start - offset, run,
                 AtMost(length - (start - offset), run * 2));
    const Lanes warp = Quotient(code.thread(), kWarpSize);
    code.If(warp < 2, [&] {
      const Lanes border = pair.FirstAtBorder(offset, max_tile_, Equal(warp, 1));
      code.If(Equal(Remainder(code.thread(), kWarpSize), 0),
              [&] { code.Store(borders, warp, Resize(border, 64)); });
    });
    code.Barrier();

    // The part of the first run, then any padding, then the part of the second run backwards.
    const Lanes begin = code.AsInt(code.Load(borders, code.Int(0)));
    const Lanes firsts = code.AsInt(code.Load(borders, code.Int(1))) - begin;
    const Lanes seconds = AtMost(length - start, max_tile_) - firsts;
    Fill(code, tile, [&](Lanes slot) {
      const Lanes from_end = (max_tile_ - 1) - slot;
      const Lanes valid = (slot < firsts) | (from_end < seconds);
      const Lanes i = Select(slot < firsts, begin + slot, run + offset - begin + from_end);
      return std::pair(slot, format_.PadUnless(valid, pair.First(Select(valid, i, 0))));
    });
    tile.SortBitonic();

    auto destination = [&](Lanes slot, int64_t limit) {
      return Place{slot, row, start + slot, start + slot < limit};
    };
    code.If(launch < launches - 1, [&] {
      WriteRecords(
          code, tile, max_tile_, [&](Lanes slot) { return destination(slot, length); }, records,
          copy - source, length);
    });
    code.If(Equal(launch, launches - 1), [&] {
      WriteResults(code, tile, max_tile_, [&](Lanes slot) { return destination(slot, wanted_); });
    });
    f.Finish({0});
    for (int32_t i = 1; i < launches; ++i) {
      Launch again = job_.launches.back();
      again.scalars = {i};
      job_.launches.push_back(std::move(again));
    }
  }

  // Sets every slot of a tile. `load` gives a slot and its record for each item.
  void Fill(ThreadCode& code, SortTile& tile,
            absl::FunctionRef<std::pair<Lanes, Record>(Lanes item)> load) {
    const int64_t threads = code.function().threads();
    code.For(0, tile.size(), kLoadsInFlight * threads, [&](Lanes first) {
      std::vector<std::pair<Lanes, Record>> loaded;
      for (int64_t i = 0; i < kLoadsInFlight; ++i) {
        loaded.push_back(load(first + code.thread() + i * threads));
      }
      for (const auto& [slot, record] : loaded) tile.Set(slot, record);
    });
    code.Barrier();
  }

  static void WriteRecords(ThreadCode& code, SortTile& tile, int64_t items, Locator locate,
                           const RecordArrays& target, Lanes start, int64_t length) {
    code.For(code.thread(), items, code.function().threads(), [&](Lanes item) {
      const Place place = locate(item);
      code.If(place.valid, [&] {
        const Record record = tile.Get(place.slot);
        StoreRecord(code, target, start + place.row * length + place.position, record);
      });
    });
  }

  // Moves the elements that the records stand for.
  void WriteResults(ThreadCode& code, SortTile& tile, int64_t items, Locator locate) {
    struct Move {
      Lanes valid;
      Lanes in_row;
      Lanes from;
      Lanes to;
    };
    GpuFunction& f = code.function();
    const int64_t batch = std::min(kLoadsInFlight, CeilDiv(items, f.threads()));
    code.For(code.thread(), items, batch * f.threads(), [&](Lanes first) {
      std::vector<Move> moves;
      for (int64_t i = 0; i < batch; ++i) {
        const Lanes item = first + i * f.threads();
        const Place place = locate(AtMost(item, items - 1));
        const Lanes valid = place.valid & (item < items);
        const Lanes row_start = format_.RowStart(place.row, format_.length());
        const Lanes in_row = format_.OffsetInRow(code, tile.Get(place.slot), row_start);
        const Lanes to_row = format_.RowStart(place.row, wanted_);
        moves.push_back({valid, in_row, row_start + Select(valid, in_row, 0),
                         to_row + place.position * format_.stride()});
      }
      for (size_t k = 0; k < f.outputs().size(); ++k) {
        std::vector<Lanes> values;
        for (const Move& move : moves) {
          // The last result of a topk is the position.
          values.push_back(k < f.inputs().size() ? code.Load(f.inputs()[k], move.from)
                                                 : Resize(move.in_row, 32));
        }
        for (size_t i = 0; i < moves.size(); ++i) {
          code.If(moves[i].valid, [&] { code.Store(f.outputs()[k], moves[i].to, values[i]); });
        }
      }
    });
  }

  GpuJob& job_;
  const RecordFormat format_;
  const int64_t wanted_;
  const int64_t per_thread_;
  const int64_t max_tile_;
};

}  // namespace

void EmitSortKernel(GpuJob& job) {
  if (SortsByRadix(RecordLayout(job.kernel.instruction()))) return EmitRadixSort(job);
  SortEmitter(job).Emit();
}

}  // namespace hlocc
