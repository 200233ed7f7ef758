// Kernels in which each element is computed on its own: loops, and updates in place. A
// concatenation is a series of updates, each with blocks of its own, so that no thread chooses
// between arrays.

#include "targets/gpu/kernels/loop_emitter.h"

#include "targets/gpu/kernels/emitters.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

// An array of the kernel that goes into its one output.
struct Piece {
  const Instruction* source;
  ThreadPlan plan;

  int64_t Items() const { return CeilDiv(source->shape().element_count(), plan.lanes); }
};

void EmitPiece(GpuFunction& f, const Piece& piece, const Index& origin, const Share& team) {
  ForEachPoint(f, piece.plan, piece.source->dims(), team, [&](const Index& point) {
    llvm::Value* value = f.emitter().Emit({piece.source, point}).value;
    f.emitter().Write(f.outputs()[0], Region{origin}.At(point), value);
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
    for (size_t i = first; i < end; ++i) {
      starts.push_back(starts.back() + CeilDiv(pieces[i].Items(), threads));
    }
    GpuFunction f(job, "", starts.back(), threads);
    for (size_t i = first; i < end; ++i) {
      const int64_t blocks = starts[i - first + 1] - starts[i - first];
      f.IfIn(f.block() - starts[i - first], {0, blocks - 1}, [&](const IndexExpr& block) {
        EmitPiece(f, pieces[i], origins[i], {block * threads + f.thread(), blocks * threads});
      });
    }
    f.Finish();
  }
}

}  // namespace

Index LoopJob::IndexOf(const IndexExpr& item) const {
  IndexContext& context = function.indices();
  const IndexExpr position = item * plan.lanes + context.Lane(static_cast<int>(plan.lanes));
  return region.At(context.Delinearize(position, region.sizes));
}

void ForEachPoint(GpuFunction& f, const ThreadPlan& plan, const Dims& sizes, const Share& team,
                  absl::FunctionRef<void(const Index&)> body) {
  IndexContext& context = f.indices();
  const int64_t count = Product(sizes);
  f.ForEachItem(count / plan.lanes, team, plan.unroll, [&](const IndexExpr& item) {
    body(
        context.Delinearize(item * plan.lanes + context.Lane(static_cast<int>(plan.lanes)), sizes));
  });
  const int64_t remainder = count % plan.lanes;
  f.ForEachItem(remainder, team, 1, [&](const IndexExpr& item) {
    body(context.Delinearize(item + (count - remainder), sizes));
  });
}

void EmitRegion(const LoopJob& job) {
  if (job.plan.SharesFolds()) return EmitSharedFolds(job);
  GpuFunction& f = job.function;
  const Share team{job.blocks.index * f.threads() + f.thread(), job.blocks.count * f.threads()};
  ForEachPoint(f, job.plan, job.region.sizes, team, [&](const Index& point) {
    job.emitter.WriteOutputs(job.outputs, {{job.region.At(point)}});
  });
}

void EmitLoopKernel(GpuJob& job) {
  if (!job.plan().transpose.empty()) return EmitTranspose(job);
  if (!job.plan().pieces.empty()) return EmitConcatenation(job);
  const Region whole{{}, ResultDims(job.kernel.root())};
  const ThreadPlan& plan = *job.plan().threads;
  if (plan.parts > 1) return EmitFoldsInParts(job, plan);
  GpuFunction f(job, "", CeilDiv(Product(whole.sizes) / plan.lanes, plan.groups()), plan.threads);
  EmitRegion({f, f.emitter(), f.outputs(), whole, plan, {f.block(), f.blocks()}});
  f.Finish();
}

// Buffer assignment has already put the array in the output, by giving both one slot or by a copy.
void EmitUpdateKernel(GpuJob& job) {
  const Instruction& root = job.kernel.root();
  if (root.operand(1)->shape().element_count() == 0) return;
  const Piece piece{root.operand(1), *job.plan().threads};
  GpuFunction f(job, "", CeilDiv(piece.Items(), piece.plan.threads), piece.plan.threads);
  // An update of one element may read the array that it writes, so only its thread may look.
  f.IfIn(f.InGrid().index, {0, piece.Items() - 1}, [&](const IndexExpr& thread) {
    const Index origin =
        UpdateOrigin(root, [&](const Instruction* array, const Index& index, int64_t limit) {
          return f.emitter().ReadIndex(array, index, limit);
        });
    EmitPiece(f, piece, origin, {thread, piece.Items()});
  });
  f.Finish();
}

}  // namespace hlocc
