// A tile fusion is a thread block for each tile. The block runs each kernel of the fusion on its
// tile, with a barrier in between, and what only those kernels use stays in shared memory.

#include "targets/gpu/kernels/emitters.h"
#include "targets/gpu/kernels/loop_emitter.h"
#include "targets/gpu/planning/block_memory.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

// Copies the part of `whole` that `tile` holds.
void CopyTile(GpuFunction& f, const ArrayRef& whole, const ArrayRef& tile) {
  int64_t run = 1;
  for (int64_t dim = std::ssize(tile.sizes) - 1; dim >= 0; --dim) {
    run *= tile.sizes[dim];
    if (tile.sizes[dim] != whole.sizes[dim]) break;
  }
  IndexContext& context = f.indices();
  const int64_t lanes = KnownMultiple(run, kGpuVectorBytes / ByteWidth(tile.type));
  const int64_t items = Product(tile.sizes) / lanes;
  const int64_t rounds = CeilDiv(items, f.threads());
  const int64_t most = std::min(gpu_tuning::kCopiesInFlight,
                                gpu_tuning::kCopiedBytesInFlight / (lanes * ByteWidth(tile.type)));
  const int64_t batches = CeilDiv(rounds, most);
  const int64_t length = CeilDiv(rounds, std::max<int64_t>(batches, 1));
  f.loops().For(batches, [&](const IndexExpr& batch) {
    std::vector<std::pair<Index, llvm::Value*>> loaded;
    for (int64_t i = 0; i < length; ++i) {
      // Past the end a thread repeats the last item. Behind a branch, its load would wait its turn.
      const IndexExpr item =
          context.Clamp((batch * length + i) * f.threads() + f.thread(), {0, items - 1});
      const Index index = Region{tile.origin}.At(
          context.Delinearize(item * lanes + context.Lane(static_cast<int>(lanes)), tile.sizes));
      loaded.emplace_back(index, LoadHere(f.loops(), whole, whole.Offset(index)));
    }
    for (const auto& [index, value] : loaded) Store(f.loops(), tile, tile.Offset(index), value);
  });
}

// Writes what a tile holds of `whole`, but for what belongs to the tiles before and after it.
void CopyOwnShare(GpuFunction& f, const ArrayRef& tile, const ArrayRef& whole, const Tiling& tiling,
                  const Cut& cut, const Index& numbers) {
  IndexContext& context = f.indices();
  const int64_t run = RowMajorStrides(cut.sizes)[std::ranges::max(cut.dims)];
  const ThreadPlan plan{.lanes = KnownMultiple(run, kGpuVectorBytes / ByteWidth(tile.type))};
  ForEachPoint(f, plan, tile.sizes, f.InBlock(), [&](std::span<const Index> points) {
    const Index index = Region{tile.origin}.At(points[0]);
    std::vector<Guard> guards;
    for (size_t loop = 0; loop < tiling.loops(); ++loop) {
      const IndexExpr owner =
          context.FloorDiv(index[cut.dims[loop]], tiling.tile()[loop] * cut.spans[loop].scale);
      guards.push_back(
          {context.Clamp(owner, {0, tiling.Counts()[loop] - 1}) - numbers[loop], {0, 0}});
    }
    f.loops().If(f.loops().Holds(guards).value, [&] {
      Store(f.loops(), whole, whole.Offset(index), LoadHere(f.loops(), tile, tile.Offset(index)));
    });
  });
}

}  // namespace

void EmitTilesKernel(GpuJob& job) {
  const Kernel& fusion = job.kernel;
  const Tiling tiling = Tiling::Of(fusion.instruction()).value();
  const Dims tiles = tiling.Counts();
  const TileMemory memory = PlanBlockMemory(fusion.instruction(), job.device).value();
  GpuFunction f(job, "", Product(tiles), job.plan().threads->threads);
  LoopBuilder& loops = f.loops();
  // Each coordinate is a variable of its own, which keeps the members' indices simple.
  Index tile = f.indices().Delinearize(f.block(), tiles);
  for (size_t i = 0; i < tiles.size(); ++i) {
    tile[i] = loops.Bind(loops.Evaluate(tile[i]), {0, tiles[i] - 1});
  }

  const Index starts = tiling.Starts(f.indices(), tile);

  absl::flat_hash_map<Leaf, ArrayRef> arrays;
  const std::vector<Element> outputs = fusion.OutputsAt({});
  for (size_t i = 0; i < outputs.size(); ++i) {
    arrays[LeafOf(outputs[i].inst, outputs[i].leaf)] = f.outputs()[i];
  }
  const absl::flat_hash_map<Leaf, ArrayRef> results_in_memory = arrays;
  const ArrayRef arena = f.Shared(ElementType::kU8, {memory.bytes});
  bool written = false;  // Whether a barrier is due before the next kernel.
  for (const TileArray& array : memory.arrays) {
    const Region part = array.cut.At(f.indices(), starts);
    const ArrayRef& ref = arrays[array.leaf] = {
        .base = loops.Address(arena.base, f.ir().getInt8Ty(), array.block.offset).value,
        .type = array.type,
        .sizes = part.sizes,
        .origin = part.origin,
        .alignment = kGpuVectorBytes};
    if (const int64_t number = fusion.InputNumber(array.leaf.first); number >= 0) {
      CopyTile(f, f.inputs()[number], ref);
      written = true;
    }
  }

  for (const Tiling::Member& member : tiling.members()) {
    const Instruction* inst = member.inst;
    if (std::exchange(written, true)) f.Barrier();
    const Kernel kernel(*inst);
    std::vector<ArrayRef> inputs;
    for (const Instruction* operand : inst->operands()) {
      const int64_t number = fusion.InputNumber(operand);
      const bool in_memory = number >= 0 && !arrays.contains(LeafOf(operand));
      inputs.push_back(in_memory ? f.inputs()[number] : arrays[LeafOf(operand)]);
    }
    std::vector<ArrayRef> results;
    for (int64_t leaf = 0; leaf < inst->shape().leaf_count(); ++leaf) {
      results.push_back(arrays.at(Leaf(inst, leaf)));
    }
    const Region region = member.PointsAt(f.indices(), starts);
    ElementEmitter emitter(loops, job.arithmetic, kernel, std::move(inputs));
    EmitRegion({f, emitter, results, region, *PlanOf(*inst).threads, {}, FindSharedLoads(kernel)});
  }
  for (const TileArray& array : memory.arrays) {
    if (!array.is_output) continue;
    if (std::exchange(written, false)) f.Barrier();
    CopyOwnShare(f, arrays.at(array.leaf), results_in_memory.at(array.leaf), tiling, array.cut,
                 tile);
  }
  f.Finish();
}

}  // namespace hlocc
