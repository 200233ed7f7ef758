// Running totals. A line that lies along memory belongs to a warp, which takes a stretch at a time
// and sums it by doubling; any other belongs to a thread. Where the lines are too few to fill the
// device they are cut into segments: one launch totals each segment, a second runs through those
// totals, and a third starts each segment from the total before it.

#include "lib/analysis/reducer.h"
#include "passes/planning/region.h"
#include "targets/codegen/elements/fold_emitter.h"
#include "targets/gpu/kernels/emitters.h"
#include "targets/gpu/planning/scan_plan.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

// One segment of one line, as a thread sees it.
class Segment {
 public:
  using Body = absl::FunctionRef<void(Segment&)>;

  static void Launch(GpuJob& job, std::string_view role, const ScanLines& plan, Body body) {
    const int64_t count = plan.lines * plan.segments;
    const int64_t threads = ThreadsFor(count * plan.threads);
    GpuFunction f(job, role, CeilDiv(count * plan.threads, threads), threads);
    const IndexExpr item = f.indices().FloorDiv(f.InGrid().index, plan.threads);
    f.IfIn(item, {0, count - 1}, [&](const IndexExpr& own) {
      Segment segment(f, plan, f.indices().Delinearize(own, {plan.segments, plan.lines}));
      body(segment);
    });
    f.Finish();
  }

  GpuFunction& f() { return f_; }
  Combiner& combiner() { return combiner_; }
  const IndexExpr& number() const { return place_[0]; }
  const IndexExpr& line() const { return place_[1]; }
  const IndexExpr& rank() const { return rank_; }

  // Runs through the segment from `start`, and returns the total. `read` gives the elements at a
  // position in the type of the total, and `write`, if there is one, takes their running totals.
  Values Run(Values start, bool reversed, absl::FunctionRef<Values(const IndexExpr&)> read,
             const std::function<void(const IndexExpr&, const Values&)>& write) {
    IndexContext& context = f_.indices();
    const int64_t stretches = plan_.StretchesInSegment();
    const IndexRange items{0, plan_.length / plan_.lanes - 1};
    auto position = [&](const IndexExpr& item) {
      return item * plan_.lanes + context.Lane(static_cast<int>(plan_.lanes));
    };
    RunningTotal total(f_.loops(), combiner_, std::move(start));
    auto take = [&](const IndexExpr& item, Values x) {
      if (!items.Contains(item.Range())) {
        x[0] = Select(f_.ir(), f_.loops().Holds({{Guard{item, items}}}).value, x[0],
                      combiner_.Neutral()[0]);
      }
      Values& so_far = total.values();
      Values running;
      if (plan_.threads == 1) {
        running = so_far = reversed ? combiner_.Merge(x, so_far) : combiner_.Merge(so_far, x);
      } else {
        running = {ScanWarp(x[0], so_far[0])};
      }
      if (!write) return;
      f_.IfIn(item, items,
              [&](const IndexExpr& own) { write(position(own), total.Complete(running)); });
    };
    // Several stretches are read before the first is written, so that their loads overlap.
    const bool is_short = std::ssize(f_.job().kernel.body()) <= gpu_tuning::kMaxUnrolledScan;
    const int64_t together = is_short ? gpu_tuning::kMaxUnroll : 1;
    const LoopNest nest{{stretches}, {{.dims = {0}, .extent = stretches, .step = together}}};
    total.Walk(nest, [&](std::span<const Index> some) {
      std::vector<std::pair<IndexExpr, Values>> loaded;
      for (const Index& stretch : some) {
        const IndexExpr item = (number() * stretches + stretch[0]) * plan_.threads + rank_;
        loaded.emplace_back(item, read(position(context.Clamp(item, items))));
      }
      for (const auto& [item, x] : loaded) take(item, x);
    });
    return total.values();
  }

 private:
  Segment(GpuFunction& f, const ScanLines& plan, Index place)
      : f_(f),
        plan_(plan),
        combiner_(f.emitter(), f.job().kernel.root()),
        place_(std::move(place)),
        rank_(f.indices().Mod(f.thread(), plan.threads)) {}

  llvm::Value* Merge(llvm::Value* a, llvm::Value* b) { return combiner_.Merge({a}, {b})[0]; }

  // The running totals of a stretch that follows `total`, which then takes it in.
  llvm::Value* ScanWarp(llvm::Value* x, llvm::Value*& total) {
    llvm::IRBuilder<>& b = f_.ir();
    auto has_below = [&](int distance) {
      return f_.loops().Holds({{Guard{rank_, {distance, kWarpSize - 1}}}}).value;
    };
    x = combiner_.ScanLanes(x);
    llvm::Value* through = SliceLanes(b, x, LanesOf(x) - 1, 1);
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      llvm::Value* sum = Merge(f_.ShuffleUp(through, distance), through);
      through = Select(b, has_below(distance), sum, through);
    }
    llvm::Value* with_others = Merge(total, f_.ShuffleUp(through, 1));
    llvm::Value* before = Select(b, has_below(1), with_others, total);
    total = Merge(total, f_.ShuffleFrom(through, b.getInt32(kWarpSize - 1)));
    return Merge(before, x);
  }

  GpuFunction& f_;
  const ScanLines& plan_;
  Combiner combiner_;
  Index place_;
  IndexExpr rank_;  // Of the thread in its line.
};

}  // namespace

void EmitCumulativeKernel(GpuJob& job) {
  const Instruction& root = job.kernel.root();
  const auto [dim, reversed] = MatchCumulative(root).value();
  const ScanLayout plan(root, *job.plan().scan);
  auto index_of = [&](Segment& s, const IndexExpr& position) {
    Index index = s.f().indices().Delinearize(s.line(), Collapse(ResultDims(root), {dim}));
    index[dim] = reversed ? plan.length - 1 - position : position;
    return index;
  };
  auto run = [&](Segment& s, const Values& start, auto write) {
    auto read = [&](const IndexExpr& position) { return s.combiner().Read(index_of(s, position)); };
    return s.Run(start, reversed, read, write);
  };

  const ScratchArray& totals = plan.totals;
  const ScratchArray& running = plan.running;
  if (plan.segments > 1) {
    Segment::Launch(job, "totals", plan, [&](Segment& s) {
      llvm::Value* total = run(s, s.combiner().Neutral(), nullptr)[0];
      s.f().IfIn(s.rank(), {0, 0}, [&](const IndexExpr&) {
        s.f().emitter().Write(s.f().Workspace(totals), {s.line(), s.number()}, total);
      });
    });
    Segment::Launch(job, "starts", {plan.lines, plan.segments, kWarpSize}, [&](Segment& s) {
      ElementEmitter& emitter = s.f().emitter();
      s.Run(
          s.combiner().Initial(), /*reversed=*/false,
          [&](const IndexExpr& at) {
            return Values{emitter.Read(s.f().Workspace(totals), {s.line(), at})};
          },
          [&](const IndexExpr& at, const Values& total) {
            emitter.Write(s.f().Workspace(running), {s.line(), at}, total[0]);
          });
    });
  }
  Segment::Launch(job, "", plan, [&](Segment& s) {
    GpuFunction& f = s.f();
    Values start = s.combiner().Initial();
    if (plan.segments > 1) {
      const Guard follows{s.number() - 1, {0, plan.segments - 2}};
      llvm::Value* before = f.emitter().Read(
          f.Workspace(running), {s.line(), f.indices().Clamp(follows.expr, follows.bounds)});
      start[0] = Select(f.ir(), f.loops().Holds({{follows}}).value, before, start[0]);
    }
    run(s, start, [&](const IndexExpr& position, const Values& total) {
      s.combiner().Write(f.outputs(), index_of(s, position), total);
    });
  });
}

}  // namespace hlocc
