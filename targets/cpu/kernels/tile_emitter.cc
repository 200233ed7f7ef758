// A tile fusion is one loop over tiles, whose body is each of its kernels on that tile. What only
// those kernels use lives in the worker's scratch, a tile at a time, and so stays in its cache.

#include "targets/cpu/kernels/kernel_emitter.h"
#include "targets/cpu/planning/tile_plan.h"

namespace hlocc {
namespace {

// Makes the walk of an input fetch the same elements of what this tile will write, and of what the
// next will read.
void PrefetchAlongside(const KernelJob& job, const Cut& cut, ArrayRef& walked) {
  const IndexExpr start = Linearize(walked.origin, cut.sizes);
  auto follow = [&](const std::vector<ArrayRef>& arrays, int64_t ahead) {
    for (const ArrayRef& array : arrays) {
      if (array.sizes == cut.sizes) walked.companions.push_back({array, start + ahead});
    }
  };
  follow(job.inputs, Product(cut.TileSizes()));
  follow(job.outputs, 0);
}

void EmitTile(KernelJob& job, const Tiling& tiling, const Index& numbers) {
  const KernelPlan& plan = job.plan();
  IndexContext& indices = job.loops.indices();
  const Index starts = tiling.Starts(indices, numbers);
  absl::flat_hash_map<Leaf, ArrayRef> arrays;
  const std::vector<Element> outputs = job.kernel.OutputsAt({});
  for (size_t i = 0; i < outputs.size(); ++i) {
    arrays[LeafOf(outputs[i].inst, outputs[i].leaf)] = job.outputs[i];
  }
  const TileMemory memory = WorkerTileMemory(job.kernel.instruction(), tiling);
  for (const TileArray& array : memory.arrays) {
    const Region part = array.cut.At(indices, starts);
    arrays[array.leaf] = {job.ScratchAt(array.block.offset), array.type, part.sizes, part.origin};
  }

  int64_t kept_from = plan.scratch_bytes;  // Carried sums lie at the end.
  for (const Tiling::Member& member : tiling.members()) {
    const Instruction* inst = member.inst;
    const Kernel kernel(*inst);
    KernelJob part{job.loops,
                   job.arithmetic,
                   job.features,
                   kernel,
                   {},
                   {},
                   job.worker_memory,
                   RoundUp(memory.bytes, kArenaAlignment)};
    for (const Instruction* operand : inst->operands()) {
      const int64_t number = job.kernel.InputNumber(operand);
      part.inputs.push_back(number >= 0 ? job.inputs[number] : arrays[LeafOf(operand)]);
    }
    for (int64_t leaf = 0; leaf < inst->shape().leaf_count(); ++leaf) {
      part.outputs.push_back(arrays.at(Leaf(inst, leaf)));
    }
    part.region = member.PointsAt(indices, starts);
    if (member.IsCarried()) {
      part.carried_tile = numbers.back();
      part.scratch_offset = kept_from -= part.plan().scratch_bytes;
    }
    if (!plan.prefetch.empty() && &member == &tiling.members()[plan.prefetch[0]]) {
      const int64_t operand = plan.prefetch[1];
      PrefetchAlongside(job, member.OfOperand(operand), part.inputs[operand]);
    }
    // Loads are hoisted as far as their indices allow. Here that must not be out of the kernel.
    job.loops.Fence([&] { EmitKernel(part); });
  }
}

}  // namespace

void EmitTilesKernel(KernelJob& job) {
  const Tiling tiling = Tiling::Of(job.kernel.instruction()).value();
  Dims counts = tiling.Counts();
  const int64_t carried = tiling.IsCarried() ? std::exchange(counts.back(), 1) : 1;
  job.loops.For(Product(counts), job.share, [&](const IndexExpr& number) {
    // Each coordinate is a variable of its own, which keeps the members' indices simple.
    Index numbers = job.loops.indices().Delinearize(number, counts);
    for (size_t i = 0; i < counts.size(); ++i) {
      numbers[i] = job.loops.Bind(job.loops.Evaluate(numbers[i]), {0, counts[i] - 1});
    }
    job.loops.For(carried, [&](const IndexExpr& step) {
      numbers.back() = numbers.back() + step;
      EmitTile(job, tiling, numbers);
    });
  });
}

}  // namespace hlocc
