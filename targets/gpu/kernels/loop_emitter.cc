// Kernels in which each element is computed on its own: loops, and updates in place. A
// concatenation is a series of updates, each with blocks of its own, so that no thread chooses
// between arrays.

#include "targets/gpu/kernels/loop_emitter.h"

#include "targets/gpu/kernels/emitters.h"

namespace hlocc {
namespace {

constexpr size_t kMaxPiecesInLaunch = 32;

// An array of the kernel that goes into its one output.
struct Piece {
  const Instruction* source;
  ThreadPlan plan;

  int64_t Items() const { return CeilDiv(source->shape().element_count(), plan.lanes); }
};

Piece PlanPiece(const GpuJob& job, const Instruction* source,
                absl::FunctionRef<Index(IndexContext&)> origin) {
  auto at = [&](IndexContext& context, const Index& point) {
    const Index target = Region{origin(context)}.At(point);
    return ThreadProblem::Work{{{source, point}}, Linearize(target, job.kernel.root().dims())};
  };
  return {source,
          PlanThreads(job.kernel, job.device, {source->dims(), at, 0, /*may_share_folds=*/false})};
}

void EmitPiece(GpuFunction& f, const Piece& piece, const Index& origin, const Share& team) {
  ForEachPoint(f, piece.plan, piece.source->dims(), team, [&](const Index& point) {
    llvm::Value* value = f.emitter().Emit({piece.source, point}).value;
    f.emitter().Write(f.outputs()[0], Region{origin}.At(point), value);
  });
}

// Rows shorter than a sector are better written whole, by threads that choose.
bool IsConcatenationOfPieces(const Kernel& kernel) {
  constexpr int64_t kMinRowBytes = 32;
  constexpr int64_t kMaxChoices = 4;
  const Instruction& root = kernel.root();
  if (!root.Is(Opcode::kConcatenate) || kernel.instruction().shape().is_tuple()) return false;
  const int64_t dim = root.Get(attr::kDimensions)[0];
  const int64_t row_bytes =
      root.dims()[dim] * RowMajorStrides(root.dims())[dim] * ByteWidth(root.type());
  return root.operand_count() > kMaxChoices || row_bytes >= kMinRowBytes * root.operand_count();
}

void EmitConcatenation(GpuJob& job) {
  const Instruction& root = job.kernel.root();
  const int64_t dim = root.Get(attr::kDimensions)[0];
  std::vector<Piece> pieces;
  std::vector<Index> origins;
  Index origin(root.rank());
  for (const Instruction* operand : root.operands()) {
    if (operand->shape().element_count() == 0) continue;
    pieces.push_back(PlanPiece(job, operand, [&](IndexContext&) { return origin; }));
    origins.push_back(origin);
    origin[dim] = origin[dim] + operand->dims()[dim];
  }
  for (size_t first = 0; first < pieces.size(); first += kMaxPiecesInLaunch) {
    const size_t end = std::min(first + kMaxPiecesInLaunch, pieces.size());
    int64_t threads = 0;
    for (size_t i = first; i < end; ++i) threads = std::max(threads, pieces[i].plan.threads);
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

ThreadPlan PlanRegion(const Kernel& kernel, const GpuDevice& device, const Region& region,
                      int64_t block_threads) {
  auto at = [&](IndexContext& context, const Index& point) {
    const Index index = region.In(context).At(point);
    return ThreadProblem::Work{kernel.OutputsAt(index),
                               Linearize(index, ResultDims(kernel.root()))};
  };
  return PlanThreads(kernel, device, {region.sizes, at, block_threads});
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
  if (IsConcatenationOfPieces(job.kernel)) return EmitConcatenation(job);
  const Region whole{{}, ResultDims(job.kernel.root())};
  const ThreadPlan plan = PlanRegion(job.kernel, job.device, whole);
  if (plan.parts > 1) return EmitFoldsInParts(job, plan);
  GpuFunction f(job, "", CeilDiv(Product(whole.sizes) / plan.lanes, plan.groups()), plan.threads);
  EmitRegion({f, f.emitter(), f.outputs(), whole, plan, {f.block(), f.blocks()}});
  f.Finish();
}

// Buffer assignment has already put the array in the output, by giving both one slot or by a copy.
void EmitUpdateKernel(GpuJob& job) {
  const Instruction& root = job.kernel.root();
  if (root.operand(1)->shape().element_count() == 0) return;
  const Piece piece = PlanPiece(job, root.operand(1), [&](IndexContext& context) {
    return UpdateOrigin(root, [&](const Instruction*, const Index&, int64_t limit) {
      return context.Variable({0, limit});
    });
  });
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
