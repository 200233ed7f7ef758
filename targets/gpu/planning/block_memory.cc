#include "targets/gpu/planning/block_memory.h"

#include "lib/analysis/arena.h"
#include "passes/planning/kernel_config.h"

namespace hlocc {
namespace {

struct Candidate {
  BlockMemory::Array array;
  ArenaBlock block;
  int readers = 0;
  bool is_input = false;
  bool is_read_whole = true;  // By tiles, in the same way by each reader.
};

}  // namespace

int64_t PointsOf(const Kernel& kernel) {
  int64_t points = Product(ResultDims(kernel.root()));
  for (const Instruction* member : kernel.body()) {
    if (!IsLongFold(*member)) continue;
    points = std::max(points, Product(ResultDims(*member)) * Product(FoldSizes(*member)));
  }
  return points;
}

std::optional<BlockMemory> PlanBlockMemory(const Instruction& fusion, const GpuDevice& device) {
  const Kernel whole(fusion);
  const int64_t tiles = Product(ReadKernelConfig(fusion).tiles);
  absl::flat_hash_set<Leaf> outputs;
  for (const Element& output : whole.OutputsAt({}))
    outputs.insert(LeafOf(output.inst, output.leaf));

  std::vector<Candidate> candidates;
  auto find = [&](const Leaf& leaf) {
    return std::ranges::find(candidates, leaf, [](auto& other) { return other.array.leaf; });
  };
  for (const Instruction* inst : whole.body()) {
    if (!IsKernel(*inst)) continue;
    if (KindOf(Kernel(*inst)) != KernelKind::kLoop) return std::nullopt;
    const TileMap map = MapTiles(*inst).value();
    const Dims dims = ReadKernelConfig(*inst).tiled_dims;
    for (int64_t i = 0; i < inst->operand_count(); ++i) {
      const Instruction* operand = inst->operand(i);
      if (IndexOf(inst->operands(), operand) < i && !inst->Is(Opcode::kFusion)) continue;
      const Shape& shape = operand->shape();
      const Dims cut = Pick(map.operands[i], dims);
      if (find(LeafOf(operand)) == candidates.end() && whole.InputNumber(operand) >= 0) {
        candidates.push_back({{LeafOf(operand), shape, cut}, {shape.byte_size() / tiles}, 0, true});
      }
      auto candidate = find(LeafOf(operand));
      if (candidate == candidates.end()) continue;
      candidate->block.last = inst->position();
      ++candidate->readers;
      candidate->is_read_whole &= cut == candidate->array.cut && !Contains(cut, kNoDimension) &&
                                  (map.has_fold || shape.element_count() <= Product(map.sizes));
    }
    const std::vector<Shape> shapes = inst->shape().Leaves();
    for (int64_t leaf = 0; leaf < std::ssize(shapes); ++leaf) {
      if (outputs.contains(Leaf(inst, leaf))) continue;
      candidates.push_back(
          {{{inst, leaf}, shapes[leaf], Pick(map.outputs, dims)},
           {shapes[leaf].byte_size() / tiles, inst->position(), inst->position()}});
    }
  }

  // If there is no room for the inputs, each kernel reads them where they are.
  for (bool with_inputs : {true, false}) {
    BlockMemory memory;
    std::vector<ArenaBlock> blocks;
    for (const Candidate& c : candidates) {
      if (c.is_input && !(with_inputs && c.readers > 1 && c.is_read_whole && c.block.bytes > 0))
        continue;
      memory.arrays.push_back(c.array);
      blocks.push_back(c.block);
    }
    memory.bytes = PackArena(blocks);
    for (size_t i = 0; i < blocks.size(); ++i) memory.arrays[i].offset = blocks[i].offset;
    if (memory.bytes <= device.shared_bytes - kMaxExchangeBytes) return memory;
  }
  return std::nullopt;
}

}  // namespace hlocc
