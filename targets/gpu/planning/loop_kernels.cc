// The planners of the kernels in which each element is computed on its own: loops, updates in
// place, and tile fusions of loops. A concatenation is a series of updates, each with blocks of its
// own, so that no thread chooses between arrays.

#include "targets/gpu/planning/block_memory.h"
#include "targets/gpu/planning/thread_plan.h"
#include "targets/gpu/planning/transpose_plan.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = gpu_tuning;

// For an array of the kernel that goes into its one output.
absl::StatusOr<ThreadPlan> PlanPiece(const GpuRequest& request, const Instruction* source,
                                     absl::FunctionRef<Index(IndexContext&)> origin,
                                     const std::optional<ThreadPlan>& given) {
  auto at = [&](IndexContext& context, const Index& point) {
    const Index target = Region{origin(context)}.At(point);
    return ThreadProblem::Work{{{source, point}}, Linearize(target, request.kernel.root().dims())};
  };
  return PlanThreads(request, {source->dims(), at, 0, /*may_share_folds=*/false}, given);
}

bool IsConcatenation(const Kernel& kernel) {
  return kernel.root().Is(Opcode::kConcatenate) && kernel.instruction().shape().is_array();
}

bool GainsFromPieces(const Instruction& root) {
  const int64_t dim = root.Get(attr::kDimensions)[0];
  const int64_t row_bytes =
      root.dims()[dim] * RowMajorStrides(root.dims())[dim] * ByteWidth(root.type());
  return root.operand_count() > t::kMaxChoices || row_bytes >= kSectorBytes * root.operand_count();
}

absl::Status PlanPieces(const GpuRequest& request, KernelPlan& plan) {
  const Instruction& root = request.kernel.root();
  const std::vector<ThreadPlan>& given = request.given.pieces;
  const int64_t dim = root.Get(attr::kDimensions)[0];
  Index origin(root.rank());
  for (const Instruction* operand : root.operands()) {
    if (operand->shape().element_count() == 0) continue;
    const size_t number = plan.pieces.size();
    HLOCC_ASSIGN_OR_RETURN(
        plan.pieces.emplace_back(),
        PlanPiece(
            request, operand, [&](IndexContext&) { return origin; },
            number < given.size() ? std::optional(given[number]) : std::nullopt));
    origin[dim] = origin[dim] + operand->dims()[dim];
  }
  if (!given.empty() && given.size() != plan.pieces.size())
    return Error("it has {} pieces that are not empty", plan.pieces.size());
  // They share launches, and so the size of a block.
  int64_t block = 0;
  for (const ThreadPlan& piece : plan.pieces) block = std::max(block, piece.threads);
  for (ThreadPlan& piece : plan.pieces) {
    if (std::exchange(piece.threads, block) != block && !given.empty())
      return Error("its pieces must all have the same 'block'");
  }
  return absl::OkStatus();
}

absl::Status PlanTranspose(const GpuRequest& request, const TransposeLayout& layout,
                           KernelPlan& plan) {
  int64_t bytes = 0;
  for (const Instruction* transpose : layout.transposes) {
    const Shape shape(transpose->type(), layout.SharedSizes(transpose->type()));
    bytes += RoundUp(shape.byte_size(), kGpuVectorBytes);
  }
  if (layout.read.tile > layout.read.size || layout.write.tile > layout.write.size ||
      bytes > request.device.shared_bytes) {
    return Error("'transpose' must fit in {{{},{}}}, and in shared memory", layout.read.size,
                 layout.write.size);
  }
  plan.transpose = {layout.read.tile, layout.write.tile};
  if (const std::optional<ThreadPlan>& given = request.given.threads) {
    plan.threads = {.threads = given->threads, .lanes = given->lanes, .unroll = given->unroll};
    if (!layout.HasVectors(given->lanes))
      return Error("'lanes' must divide its sides and its tile");
    if (given->threads % kWarpSize == 0 && given->threads > 0) return absl::OkStatus();
    return Error("'block' must be a multiple of {}", kWarpSize);
  }
  const bool is_short = std::ssize(request.kernel.body()) <= t::kMaxUnrolledTranspose;
  // Single bytes would take more instructions than memory hides.
  const bool has_bytes = ByteWidth(layout.transposes[0]->type()) == 1 && layout.HasVectors(4);
  const int64_t lanes = has_bytes ? 4 : 1;
  plan.threads = {.threads = ThreadsFor(
                      CeilDiv(Product(plan.transpose), lanes * t::kTransposeElementsInThread)),
                  .lanes = lanes,
                  .unroll = is_short ? 2 * t::kTransposeElementsInThread : 1};
  return absl::OkStatus();
}

}  // namespace

absl::Status PlanLoopKernel(const GpuRequest& request, KernelPlan& plan) {
  const Kernel& kernel = request.kernel;
  const KernelPlan& given = request.given;
  if (request.fusion == nullptr && (!given.threads || !given.transpose.empty())) {
    const auto layout = LayOutTranspose(kernel, given.transpose);
    if (layout && given.pieces.empty()) return PlanTranspose(request, *layout, plan);
    if (IsConcatenation(kernel) && (!given.pieces.empty() || GainsFromPieces(kernel.root())))
      return PlanPieces(request, plan);
  }
  const Dims& sizes = ResultDims(kernel.root());
  const Region region = request.RegionOf(sizes);
  auto at = [&](IndexContext& context, const Index& point) {
    const Index index = region.In(context).At(point);
    return ThreadProblem::Work{kernel.OutputsAt(index), Linearize(index, sizes)};
  };
  const int64_t block = request.fusion != nullptr ? request.fusion->threads->threads : 0;
  const SharedLoads shared = FindSharedLoads(kernel);
  const ThreadProblem problem{.sizes = Collapse(region.sizes, shared.rows),
                              .at = at,
                              .block_threads = block,
                              .shared = shared,
                              .rows = Product(Pick(region.sizes, shared.rows))};
  HLOCC_ASSIGN_OR_RETURN(plan.threads, PlanThreads(request, problem, given.threads));
  plan.scratch_bytes = PartialResults(kernel, *plan.threads).scratch_bytes;
  return absl::OkStatus();
}

absl::Status PlanUpdateKernel(const GpuRequest& request, KernelPlan& plan) {
  const Instruction& root = request.kernel.root();
  if (root.operand(1)->shape().element_count() == 0) return absl::OkStatus();
  auto origin = [&](IndexContext& context) {
    return UpdateOrigin(root, [&](const Instruction*, const Index&, int64_t limit) {
      return context.Variable({0, limit});
    });
  };
  HLOCC_ASSIGN_OR_RETURN(plan.threads,
                         PlanPiece(request, root.operand(1), origin, request.given.threads));
  return absl::OkStatus();
}

absl::Status PlanTilesKernel(const GpuRequest& request, KernelPlan& plan) {
  int64_t work = 1;
  for (const Instruction* inst : TileMembers(request.kernel.instruction()))
    work = std::max(work, PointsOf(Kernel(*inst)));
  const int64_t tiles = Tiling::Of(request.kernel.instruction())->IndependentTiles();
  const int64_t wanted = CeilDiv(work / tiles, t::kTileElementsInThread);
  const std::optional<ThreadPlan>& given = request.given.threads;
  plan.threads = {.threads = given ? given->threads
                                   : std::clamp(PowerOfTwoAbove(wanted), t::kMinTileThreads,
                                                t::kMaxTileThreads)};
  if (plan.threads->threads >= kWarpSize &&
      plan.threads->threads == PowerOfTwoBelow(plan.threads->threads))
    return absl::OkStatus();
  return Error("the 'block' of a tile must be a power of two");
}

}  // namespace hlocc
