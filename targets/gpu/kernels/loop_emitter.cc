// Kernels in which each element is computed on its own: loops, and updates in place. A
// concatenation is a series of updates, each with blocks of its own, so that no thread chooses
// between arrays.

#include "targets/gpu/kernels/loop_emitter.h"

#include "targets/gpu/kernels/emitters.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

// Where each thread has several items, a few threads take one more. If instead a few had one less,
// all would have to test for their last, and would load it only after the others.
int64_t BlocksFor(int64_t count, const ThreadPlan& plan) {
  if (plan.SharesFolds() || plan.unroll == 1) return CeilDiv(count / plan.lanes, plan.groups());
  return std::max<int64_t>(count / plan.lanes / plan.unroll / plan.threads, 1);
}

// An array of the kernel that goes into its one output.
struct Piece {
  const Instruction* source;
  ThreadPlan plan;

  int64_t Blocks() const { return BlocksFor(source->shape().element_count(), plan); }
};

void EmitPiece(GpuFunction& f, const Piece& piece, const Index& origin, const Share& team) {
  ForEachPoint(f, piece.plan, piece.source->dims(), team, [&](std::span<const Index> points) {
    Values values;
    for (const Index& point : points)
      values.push_back(f.emitter().Emit({piece.source, point}).value);
    for (size_t i = 0; i < points.size(); ++i)
      f.emitter().Write(f.outputs()[0], Region{origin}.At(points[i]), values[i]);
  });
}

void EmitConcatenation(GpuJob& job) {
  const Instruction& root = job.kernel.root();
  const int64_t dim = root.Get(attr::kDimensions)[0];
  std::vector<Piece> pieces;
  std::vector<Index> origins;
  Index origin(root.rank());
  for (const Instruction* operand : root.operands()) {
    if (operand->shape().element_count() == 0) continue;
    pieces.push_back({operand, job.plan().pieces[pieces.size()]});
    origins.push_back(origin);
    origin[dim] = origin[dim] + operand->dims()[dim];
  }
  for (size_t first = 0; first < pieces.size(); first += gpu_tuning::kMaxPiecesInLaunch) {
    const size_t end = std::min<size_t>(first + gpu_tuning::kMaxPiecesInLaunch, pieces.size());
    const int64_t threads = pieces[first].plan.threads;
    Dims starts = {0};
    bool are_equal = true;
    for (size_t i = first; i < end; ++i) {
      starts.push_back(starts.back() + pieces[i].Blocks());
      are_equal &= pieces[i].Blocks() == pieces[first].Blocks();
    }
    GpuFunction f(job, "", starts.back(), threads);
    // Equal pieces often read the same data, as the halves of a rotation do. Their blocks take
    // turns, so that it comes from the cache.
    const Index turn = f.indices().Delinearize(f.block(), {starts[1], std::ssize(starts) - 1});
    for (size_t i = first; i < end; ++i) {
      const int64_t blocks = starts[i - first + 1] - starts[i - first];
      auto emit = [&](const IndexExpr& block) {
        EmitPiece(f, pieces[i], origins[i], {block * threads + f.thread(), blocks * threads});
      };
      if (are_equal) {
        f.IfIn(turn[1] - static_cast<int64_t>(i - first), {0, 0},
               [&](const IndexExpr&) { emit(turn[0]); });
      } else {
        f.IfIn(f.block() - starts[i - first], {0, blocks - 1}, emit);
      }
    }
    f.Finish();
  }
}

}  // namespace

void ForEachPoint(GpuFunction& f, const ThreadPlan& plan, const Dims& sizes, const Share& team,
                  absl::FunctionRef<void(std::span<const Index>)> body) {
  IndexContext& context = f.indices();
  const int64_t count = Product(sizes);
  auto vector = [&](const IndexExpr& item) {
    return context.Delinearize(item * plan.lanes + context.Lane(static_cast<int>(plan.lanes)),
                               sizes);
  };
  auto take_rounds = [&](const IndexExpr& first, int64_t length) {
    std::vector<Index> points;
    for (int64_t i = 0; i < length; ++i)
      points.push_back(vector((first + i) * team.count + team.index));
    if (length > 0) body(points);
  };
  const int64_t items = count / plan.lanes;
  const int64_t rounds = items / team.count;
  f.loops().For(rounds / plan.unroll,
                [&](const IndexExpr& i) { take_rounds(i * plan.unroll, plan.unroll); });
  take_rounds(rounds - rounds % plan.unroll, rounds % plan.unroll);
  f.ForEachItem(items % team.count, team, 1,
                [&](const IndexExpr& item) { body({{vector(item + rounds * team.count)}}); });
  const int64_t remainder = count % plan.lanes;
  f.ForEachItem(remainder, team, 1, [&](const IndexExpr& item) {
    body({{context.Delinearize(item + (count - remainder), sizes)}});
  });
}

void EmitRegion(const LoopJob& job) {
  if (job.plan.SharesFolds()) return EmitSharedFolds(job);
  GpuFunction& f = job.function;
  const Share team{job.blocks.index * f.threads() + f.thread(), job.blocks.count * f.threads()};
  ForEachPoint(f, job.plan, job.Sizes(), team, [&](std::span<const Index> points) {
    std::vector<Index> indices;
    for (const Index& point : points) {
      for (const Index& row : job.shared.InEachRow(point, job.region.sizes))
        indices.push_back(job.region.At(row));
    }
    job.emitter.WriteOutputs(job.outputs, indices);
  });
}

void EmitLoopKernel(GpuJob& job) {
  if (!job.plan().transpose.empty()) return EmitTranspose(job);
  if (!job.plan().pieces.empty()) return EmitConcatenation(job);
  const Region whole{{}, ResultDims(job.kernel.root())};
  const ThreadPlan& plan = *job.plan().threads;
  if (plan.parts > 1) return EmitFoldsInParts(job, plan);
  const SharedLoads shared = FindSharedLoads(job.kernel);
  GpuFunction f(job, "", BlocksFor(Product(Collapse(whole.sizes, shared.rows)), plan),
                plan.threads);
  EmitRegion({f, f.emitter(), f.outputs(), whole, plan, {f.block(), f.blocks()}, shared});
  f.Finish();
}

// Buffer assignment has already put the array in the output, by giving both one slot or by a copy.
void EmitUpdateKernel(GpuJob& job) {
  const Instruction& root = job.kernel.root();
  if (root.operand(1)->shape().element_count() == 0) return;
  const Piece piece{root.operand(1), *job.plan().threads};
  GpuFunction f(job, "", piece.Blocks(), piece.plan.threads);
  const int64_t threads =
      std::min(f.InGrid().count, CeilDiv(piece.source->shape().element_count(), piece.plan.lanes));
  // An update of one element may read the array that it writes, so only its thread may look.
  f.IfIn(f.InGrid().index, {0, threads - 1}, [&](const IndexExpr& thread) {
    const Index origin =
        UpdateOrigin(root, [&](const Instruction* array, const Index& index, int64_t limit) {
          return f.emitter().ReadIndex(array, index, limit);
        });
    EmitPiece(f, piece, origin, {thread, threads});
  });
  f.Finish();
}

}  // namespace hlocc
