// A tile fusion is one loop over tiles, whose body is each of its kernels on that tile. What only
// those kernels use lives in the worker's scratch, a tile at a time, and so stays in its cache.

#include "lib/analysis/arena.h"
#include "lib/analysis/cost.h"
#include "passes/planning/kernel_config.h"
#include "passes/planning/tiling.h"
#include "targets/cpu/kernels/kernel_emitter.h"

namespace hlocc {
namespace {

// Only the first and last kernels of a tile touch memory, so it would stand idle during the others.
// The busiest of those walks one of its inputs, and as it goes fetches the same elements of what
// this tile will write and of what the next will read. `work` is that kernel's job.
void PrefetchAlongside(const KernelJob& job, KernelJob& work, const Dims& tiles,
                       const Index& tile) {
  const Instruction& inst = work.kernel.instruction();
  const TileMap map = MapTiles(inst).value();
  const Dims dims = ReadKernelConfig(inst).tiled_dims;
  for (int64_t i = 0; i < inst.operand_count(); ++i) {
    const Shape& shape = inst.operand(i)->shape();
    const Dims cut = Pick(map.operands[i], dims);
    if (shape.byte_size() < 2 * job.features.l2_bytes || Contains(cut, kNoDimension)) continue;
    const Region part = Region::OfTile(shape.dims(), cut, tiles, tile);
    Index last;
    for (int64_t size : part.sizes) last.push_back(size - 1);
    const int64_t elements = Product(part.sizes);
    if (Linearize(last, shape.dims()) != elements - 1) continue;  // The tile is not one run.
    ArrayRef& walked = work.inputs[i];
    const IndexExpr start = Linearize(walked.origin, shape.dims());
    auto follow = [&](const std::vector<ArrayRef>& arrays, int64_t ahead) {
      for (const ArrayRef& array : arrays) {
        if (array.sizes == shape.dims()) walked.companions.push_back({array, start + ahead});
      }
    };
    follow(job.inputs, elements);
    follow(job.outputs, 0);
    return;
  }
}

// The member that does the most arithmetic, unless it is a product, which needs no help.
const Instruction* Busiest(const Kernel& fusion) {
  const Instruction* busiest = nullptr;
  double most = 0;
  for (const Instruction* inst : fusion.body()) {
    if (!IsKernel(*inst)) continue;
    if (FindProduct(Kernel(*inst)) != nullptr) return nullptr;
    const Cost cost = CostOf(*inst);
    const double work = cost.flops + 16 * cost.transcendentals;
    if (work > most) busiest = inst;
    most = std::max(most, work);
  }
  return busiest;
}

void EmitTile(KernelJob& job, const Dims& tiles, const Index& tile) {
  const std::vector<const Instruction*>& body = job.kernel.body();
  absl::flat_hash_map<Leaf, ArrayRef> arrays;
  const std::vector<Element> outputs = job.kernel.OutputsAt({});
  for (size_t i = 0; i < outputs.size(); ++i) {
    arrays[LeafOf(outputs[i].inst, outputs[i].leaf)] = job.outputs[i];
  }

  std::vector<Leaf> temporaries;
  std::vector<ArenaBlock> blocks;
  for (const Instruction* inst : body) {
    if (!IsKernel(*inst)) continue;
    for (const Instruction* operand : inst->operands()) {
      const int64_t block = IndexOf(temporaries, LeafOf(operand));
      if (block >= 0) blocks[block].last = inst->position();
    }
    const Dims cut = Pick(MapTiles(*inst)->outputs, ReadKernelConfig(*inst).tiled_dims);
    const std::vector<Shape> shapes = inst->shape().Leaves();
    for (int64_t leaf = 0; leaf < std::ssize(shapes); ++leaf) {
      if (arrays.contains(Leaf(inst, leaf))) continue;
      const Region part = Region::OfTile(shapes[leaf].dims(), cut, tiles, tile);
      arrays[{inst, leaf}] = {nullptr, shapes[leaf].type(), part.sizes, part.origin};
      temporaries.emplace_back(inst, leaf);
      blocks.push_back(
          {shapes[leaf].byte_size() / Product(tiles), inst->position(), inst->position()});
    }
  }
  llvm::Value* arena = job.scratch.Take(job.loops, PackArena(blocks));
  for (size_t i = 0; i < blocks.size(); ++i) {
    arrays[temporaries[i]].base =
        job.loops.Address(arena, job.loops.ir().getInt8Ty(), blocks[i].offset).value;
  }

  const Instruction* busiest = Busiest(job.kernel);
  for (const Instruction* inst : body) {
    if (!IsKernel(*inst)) continue;
    const Kernel kernel(*inst);
    KernelJob member{job.loops, job.features, job.arithmetic, kernel, {}, {}, job.scratch};
    for (const Instruction* operand : inst->operands()) {
      const int64_t number = job.kernel.InputNumber(operand);
      member.inputs.push_back(number >= 0 ? job.inputs[number] : arrays[LeafOf(operand)]);
    }
    for (int64_t leaf = 0; leaf < inst->shape().leaf_count(); ++leaf) {
      member.outputs.push_back(arrays.at(Leaf(inst, leaf)));
    }
    member.region =
        Region::OfTile(IterationSizes(kernel), ReadKernelConfig(*inst).tiled_dims, tiles, tile);
    if (inst == busiest) PrefetchAlongside(job, member, tiles, tile);
    // Loads are hoisted as far as their indices allow. Here that must not be out of the kernel.
    job.loops.Fence([&] { EmitKernel(member); });
  }
}

}  // namespace

void EmitTileKernel(KernelJob& job) {
  const Dims tiles = ReadKernelConfig(job.kernel.instruction()).tiles;
  job.loops.For(Product(tiles), job.share, [&](const IndexExpr& number) {
    // Each coordinate is a variable of its own, which keeps the members' indices simple.
    Index tile = job.loops.indices().Delinearize(number, tiles);
    for (size_t i = 0; i < tiles.size(); ++i) {
      tile[i] = job.loops.Bind(job.loops.Evaluate(tile[i]), {0, tiles[i] - 1});
    }
    EmitTile(job, tiles, tile);
  });
}

}  // namespace hlocc
