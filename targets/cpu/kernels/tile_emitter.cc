// A tile fusion is one loop over tiles, whose body is each of its kernels on that tile. What only
// those kernels use lives in the worker's scratch, a tile at a time, and so stays in its cache.

#include "targets/cpu/kernels/kernel_emitter.h"
#include "targets/cpu/planning/tile_plan.h"

namespace hlocc {
namespace {

// Makes the walk of an input fetch the same elements of what this tile will write, and of what the
// next will read.
void PrefetchAlongside(const KernelJob& job, const Shape& shape, ArrayRef& walked) {
  const int64_t elements = shape.element_count() / Product(job.plan().tiles);
  const IndexExpr start = Linearize(walked.origin, shape.dims());
  auto follow = [&](const std::vector<ArrayRef>& arrays, int64_t ahead) {
    for (const ArrayRef& array : arrays) {
      if (array.sizes == shape.dims()) walked.companions.push_back({array, start + ahead});
    }
  };
  follow(job.inputs, elements);
  follow(job.outputs, 0);
}

void EmitTile(KernelJob& job, const Index& tile) {
  const Instruction& fusion = job.kernel.instruction();
  const KernelPlan& plan = job.plan();
  absl::flat_hash_map<Leaf, ArrayRef> arrays;
  const std::vector<Element> outputs = job.kernel.OutputsAt({});
  for (size_t i = 0; i < outputs.size(); ++i) {
    arrays[LeafOf(outputs[i].inst, outputs[i].leaf)] = job.outputs[i];
  }
  const TileMemory memory = WorkerTileMemory(fusion);
  for (const TileArray& array : memory.arrays) {
    const Region part = Region::OfTile(array.shape.dims(), array.cut, plan.tiles, tile);
    arrays[array.leaf] = {job.ScratchAt(array.block.offset), array.shape.type(), part.sizes,
                          part.origin};
  }

  const std::vector<Instruction*> members = TileMembers(fusion);
  for (const Instruction* inst : members) {
    const Kernel kernel(*inst);
    KernelJob member{job.loops,
                     job.arithmetic,
                     kernel,
                     {},
                     {},
                     job.worker_memory,
                     RoundUp(memory.bytes, kArenaAlignment)};
    for (const Instruction* operand : inst->operands()) {
      const int64_t number = job.kernel.InputNumber(operand);
      member.inputs.push_back(number >= 0 ? job.inputs[number] : arrays[LeafOf(operand)]);
    }
    for (int64_t leaf = 0; leaf < inst->shape().leaf_count(); ++leaf) {
      member.outputs.push_back(arrays.at(Leaf(inst, leaf)));
    }
    member.region =
        Region::OfTile(IterationSizes(kernel), member.plan().tiled_dims, plan.tiles, tile);
    if (!plan.prefetch.empty() && inst == members[plan.prefetch[0]]) {
      const int64_t operand = plan.prefetch[1];
      PrefetchAlongside(job, inst->operand(operand)->shape(), member.inputs[operand]);
    }
    // Loads are hoisted as far as their indices allow. Here that must not be out of the kernel.
    job.loops.Fence([&] { EmitKernel(member); });
  }
}

}  // namespace

void EmitTilesKernel(KernelJob& job) {
  const Dims& tiles = job.plan().tiles;
  job.loops.For(Product(tiles), job.share, [&](const IndexExpr& number) {
    // Each coordinate is a variable of its own, which keeps the members' indices simple.
    Index tile = job.loops.indices().Delinearize(number, tiles);
    for (size_t i = 0; i < tiles.size(); ++i) {
      tile[i] = job.loops.Bind(job.loops.Evaluate(tile[i]), {0, tiles[i] - 1});
    }
    EmitTile(job, tile);
  });
}

}  // namespace hlocc
